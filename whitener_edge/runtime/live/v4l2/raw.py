"""What is used of `linux/videodev2.h`."""

from ctypes import (
    POINTER,
    Structure,
    Union,
    c_char,
    c_int,
    c_long,
    c_ubyte,
    c_uint32,
    c_ulong,
    c_void_p,
    sizeof,
)
from typing import Any

CAPTURE, OUTPUT, CAPTURE_PLANES = 1, 2, 9  # buffer types
CAN_CAPTURE, CAN_OUTPUT, CAN_CAPTURE_PLANES = 0x1, 0x2, 0x1000
MEMORY_MAPPED, DISCRETE = 1, 1
PROGRESSIVE, INTERLACED, TOP_FIRST, BOTTOM_FIRST = 1, 4, 8, 9  # kinds of field
DAMAGED, MONOTONIC_CLOCK = 0x40, 0x2000  # buffer flags
REC709, SMPTE240M, JPEG, SRGB, BT2020 = 3, 2, 7, 8, 10  # colour spaces
FULL_RANGE = 1


def _words(names: str) -> list[tuple[str, Any]]:
    return [(name, c_uint32) for name in names.split()]


class Capability(Structure):
    _fields_ = (
        ("driver", c_char * 16),
        ("card", c_char * 32),
        ("bus_info", c_char * 32),
        *_words("version capabilities device_caps"),
        ("reserved", c_uint32 * 3),
    )


class FormatDescription(Structure):
    _fields_ = (
        *_words("index type flags"),
        ("description", c_char * 32),
        ("pixelformat", c_uint32),
        ("reserved", c_uint32 * 4),
    )


class FrameSize(Structure):
    _fields_ = (*_words("index pixelformat type width height"), ("rest", c_uint32 * 6))


class PixelFormat(Structure):
    _fields_ = _words(
        "width height pixelformat field bytesperline sizeimage colorspace priv flags "
        "ycbcr_enc quantization xfer_func"
    )


class PlanesFormat(Structure):
    """The multi-planar format, with the fields of its first plane inlined."""

    _fields_ = (
        *_words("width height pixelformat field colorspace sizeimage bytesperline"),
        ("other_planes", c_uint32 * 38),
        *((name, c_ubyte) for name in ("num_planes", "flags", "ycbcr_enc", "quantization")),
    )


class _AnyFormat(Union):
    _fields_ = (
        ("pix", PixelFormat),
        ("pix_mp", PlanesFormat),
        ("raw", c_ubyte * 200),
        ("alignment", c_void_p),
    )


class Format(Structure):
    _fields_ = (("type", c_uint32), ("fmt", _AnyFormat))


class StreamParameters(Structure):
    _fields_ = (*_words("type capability mode numerator denominator"), ("rest", c_uint32 * 46))


class BufferRequest(Structure):
    _fields_ = _words("count type memory capabilities flags")


class _PlaneMemory(Union):
    _fields_ = (("offset", c_uint32), ("userptr", c_ulong))


class Plane(Structure):
    _fields_ = (
        *_words("bytesused length"),
        ("m", _PlaneMemory),
        ("data_offset", c_uint32),
        ("reserved", c_uint32 * 11),
    )


class _BufferMemory(Union):
    _fields_ = (("offset", c_uint32), ("planes", POINTER(Plane)))


class Buffer(Structure):
    _fields_ = (
        *_words("index type bytesused flags field"),
        ("seconds", c_long),
        ("microseconds", c_long),
        ("timecode", c_uint32 * 4),
        *_words("sequence memory"),
        ("m", _BufferMemory),
        *_words("length reserved2 request_fd"),
    )


def _request(number: int, argument: Any, direction: int = 3) -> int:
    return direction << 30 | sizeof(argument) << 16 | ord("V") << 8 | number


QUERYCAP = _request(0, Capability, direction=2)
ENUM_FMT = _request(2, FormatDescription)
G_FMT, S_FMT = _request(4, Format), _request(5, Format)
REQBUFS = _request(8, BufferRequest)
QUERYBUF, QBUF, DQBUF = _request(9, Buffer), _request(15, Buffer), _request(17, Buffer)
STREAMON = _request(18, c_int, direction=1)
G_PARM, S_PARM = _request(21, StreamParameters), _request(22, StreamParameters)
ENUM_FRAMESIZES = _request(74, FrameSize)
