"""Decoding a stored DICOM frame to grey or RGB samples."""

import io
import struct

import cv2
import imagecodecs
import numpy as np
from PIL import Jpeg2KImagePlugin
from pydicom import uid
from pydicom.encaps import encapsulate
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.utils import as_pixel_options

from whitener_edge.arrays import Array
from whitener_edge.errors import FrameError
from whitener_edge.media.dicom.file import DicomFile
from whitener_edge.media.pictures.jpeg import check_jpeg

# The JPEG transfer syntaxes, including two retired progressive ones.
_JPEG = (*uid.JPEGTransferSyntaxes, "1.2.840.10008.1.2.4.53", "1.2.840.10008.1.2.4.55")
# imagecodecs decodes these. pydicom's own plugins are slow, or under the GPL, or need a compiler.
_PICTURE_SYNTAXES = (*_JPEG, *uid.JPEGLSTransferSyntaxes, *uid.JPEG2000TransferSyntaxes)
# A decoded picture has chroma at full resolution. JPEG's YCbCr is full range, whatever its label
# says.
_YCBCR = ("YBR_FULL_422", "YBR_PARTIAL_422", "YBR_PARTIAL_420", "YBR_ICT")
_UNDONE_BY_JPEG_2000 = ("YBR_ICT", "YBR_RCT")
_FRAME_HEADERS = {*range(0xC0, 0xD0), 0xF7} - {0xC4, 0xC8, 0xCC}  # JPEG's markers, and JPEG-LS's
_CHROMA = np.array([[0, 1.402], [-0.114 * 1.772 / 0.587, -0.299 * 1.402 / 0.587], [1.772, 0]])


class FrameDecoder:
    def __init__(self, file: DicomFile) -> None:
        self._syntax, self._header = file.syntax, file.header
        self._options = as_pixel_options(
            file.header,
            number_of_frames=1,
            pixel_keyword=file.pixel_keyword,
            pixel_vr=file.pixel_vr,
        )
        self._options.pop("extended_offsets", None)
        self._colours = colours = file.header.PhotometricInterpretation
        self._is_picture = file.syntax in _PICTURE_SYNTAXES
        if self._is_picture:
            if file.syntax in uid.JPEG2000TransferSyntaxes and colours in _UNDONE_BY_JPEG_2000:
                self._colours = "RGB"
            elif colours in _YCBCR:
                self._colours = "YBR_FULL"
            # The picture has its own layout, whatever the header says.
            self._options |= {
                "planar_configuration": 0,
                "photometric_interpretation": self._colours,
            }
        known = ("RGB", "YBR_FULL", "YBR_FULL_422")
        if file.header.SamplesPerPixel == 3 and self._colours not in known:
            raise FrameError(f"its colours are {colours}; convert them to RGB or YBR_FULL")
        self._options.setdefault("planar_configuration", 0)
        plain = uid.ExplicitVRLittleEndian
        try:
            self._decoder = get_decoder(plain if self._is_picture else file.syntax)
        except NotImplementedError as error:
            raise FrameError(f"it is stored as {file.syntax.name}, which has no codec") from error

    def __call__(self, content: bytes) -> Array:
        if self._is_picture:
            samples = self._picture_of(content)
            content = samples.astype(f"<u{self._header.BitsAllocated // 8}").tobytes()
        elif self._syntax.is_encapsulated:
            content = encapsulate([content])
        # Another plugin for RLE may be installed, which stops the whole job on a damaged frame.
        plugin = "pydicom" if self._syntax == uid.RLELossless else ""
        samples, _ = self._decoder.as_array(
            content, raw=True, decoding_plugin=plugin, **self._options
        )
        samples = np.asarray(samples, samples.dtype.type)
        return self._in_rgb(samples) if self._colours.startswith("YBR") else samples

    def _picture_of(self, content: bytes) -> Array:
        """Decode with no colour conversion. As in dcmtk, the header says what the colours mean."""
        syntax, header = self._syntax, self._header
        if _size_of(content) != (header.Rows, header.Columns):
            raise ValueError("a frame has a different size from the one in the header")
        if syntax in uid.JPEG2000TransferSyntaxes:
            samples = imagecodecs.jpeg2k_decode(content)
        elif b"\xff\xd9" not in content.rstrip(b"\0")[-64:]:
            raise ValueError("a frame is cut short")
        elif syntax in uid.JPEGLSTransferSyntaxes:
            samples = imagecodecs.jpegls_decode(content)
        else:
            if syntax == uid.JPEGBaseline8Bit:
                check_jpeg(content)
            space = "YCbCr" if header.SamplesPerPixel == 3 else None
            samples = imagecodecs.jpeg8_decode(content, colorspace=space, outcolorspace=space)
        if samples.ndim == 3 and samples.shape[:2] != (header.Rows, header.Columns):
            samples = np.moveaxis(samples, 0, -1)  # its colours were stored as planes
        if np.atleast_3d(samples).shape[2] != header.SamplesPerPixel:
            raise ValueError("a frame has a different number of colours from the header")
        if samples.max() >= 1 << header.BitsAllocated:
            raise ValueError("a frame has more bits than the header states")
        return np.asarray(samples)

    def _in_rgb(self, samples: Array) -> Array:
        """Convert YCbCr to RGB. pydicom's conversion is slow, and takes only 8 bits."""
        levels = 1 << self._header.BitsStored
        matrix = np.column_stack([np.ones(3), _CHROMA, 0.5 - levels // 2 * _CHROMA.sum(1)])
        rgb = cv2.transform(samples.astype(np.float32), matrix)
        return np.asarray(rgb.clip(0, levels - 1), samples.dtype)


def _size_of(content: bytes) -> tuple[int, ...]:
    """Read the size that a compressed frame claims, before a decoder allocates memory for it."""
    if not content.startswith(b"\xff\xd8"):
        return Jpeg2KImagePlugin.Jpeg2KImageFile(io.BytesIO(content)).size[::-1]
    place = 2
    while (marker := content[place + 1]) not in _FRAME_HEADERS:
        place += 1 if marker == 0xFF else 2 + struct.unpack_from(">H", content, place + 2)[0]
    return struct.unpack_from(">HH", content, place + 5)
