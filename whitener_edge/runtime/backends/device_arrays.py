"""Frames that are on the GPU already, from any library with DLPack or the CUDA array interface."""

import ctypes
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from whitener_edge.errors import FrameError, FrameTypeError
from whitener_edge.runtime.backends.cuda_driver import wait_for_array

_DEFAULT_STREAM = 1  # CUDA's legacy default stream, in both protocols
_DLPACK_ON_CUDA = (2, 13)  # plain and managed memory
_DLPACK_KINDS = {0: "i", 1: "u", 2: "f"}


class _DlpackTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("kind", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


_capsule_pointer = ctypes.PYFUNCTYPE(
    ctypes.POINTER(_DlpackTensor), ctypes.py_object, ctypes.c_char_p
)(("PyCapsule_GetPointer", ctypes.pythonapi))


@dataclass(frozen=True)
class DeviceArray:
    """Packed rows in GPU memory, `pitch` bytes apart. No write to them is pending."""

    address: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    pitch: int
    owner: object  # keeps the memory alive

    @classmethod
    def of_bytes(cls, address: int, count: int, owner: object) -> "DeviceArray":
        return cls(address, (1, count), np.dtype(np.uint8), count, owner)

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize

    def overlaps(self, other: "DeviceArray") -> bool:
        ends = [each.address + each.shape[0] * each.pitch for each in (self, other)]
        return max(self.address, other.address) < min(ends)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        """Describe the array as rows of bytes."""
        return {
            "version": 2,
            "data": (self.address, False),
            "typestr": "|u1",
            "shape": (self.shape[0], self.row_bytes),
            "strides": (self.pitch, 1),
        }


def is_on_gpu(frame: Any) -> bool:
    if hasattr(frame, "__dlpack_device__"):
        return frame.__dlpack_device__()[0] in _DLPACK_ON_CUDA
    return hasattr(frame, "__cuda_array_interface__")


def view_of(array: Any) -> DeviceArray:
    """Describe the array, and wait for whatever its library is still writing to it."""
    if hasattr(array, "__dlpack__"):
        # The capsule stays unconsumed, so its own destructor releases the memory.
        owner, stream = array.__dlpack__(stream=_DEFAULT_STREAM), _DEFAULT_STREAM
        tensor = _capsule_pointer(owner, b"dltensor").contents
        if tensor.kind not in _DLPACK_KINDS:
            raise FrameTypeError("the frame's type is not uint8, uint16 or float32; convert it")
        dtype = np.dtype(f"{_DLPACK_KINDS[tensor.kind]}{tensor.bits // 8}")
        address, shape = (tensor.data or 0) + tensor.byte_offset, tuple(tensor.shape[: tensor.ndim])
        steps = tensor.strides[: tensor.ndim] if tensor.strides else []
        strides = [step * dtype.itemsize for step in steps]
    else:
        owner, stated = array, array.__cuda_array_interface__
        address, shape, dtype = (
            stated["data"][0],
            tuple(stated["shape"]),
            np.dtype(stated["typestr"]),
        )
        strides, stream = stated.get("strides") or [], stated.get("stream") or _DEFAULT_STREAM

    packed = [math.prod(shape[axis + 1 :]) * dtype.itemsize for axis in range(len(shape))]
    # The stride of an axis of length 1 means nothing.
    actual = [strides[n] if strides and shape[n] > 1 else packed[n] for n in range(len(shape))]
    if actual[1:] != packed[1:] or actual[:1] < packed[:1]:
        raise FrameError("a frame on the GPU needs packed rows, top first; make it contiguous")
    if address:
        wait_for_array(address, stream)
    return DeviceArray(address, shape, dtype, actual[0] if actual else 0, owner)
