"""Checking that an array is a valid frame, and changing its channel order."""

from typing import Any

import cv2
import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.errors import FrameError, FrameTypeError

MAX_SIDE = 8192


def check_size(height: int, width: int) -> None:
    if not (1 <= height <= MAX_SIDE and 1 <= width <= MAX_SIDE):
        raise FrameError(f"the frame is {width}x{height}; each side must be 1 to {MAX_SIDE} pixels")


def check_frame(frame: Array) -> None:
    if not isinstance(frame, np.ndarray):
        raise FrameTypeError(
            f"a frame must be a numpy array or an array on the GPU, not {type(frame).__name__}"
        )
    check_shape_and_type(frame)


def check_shape_and_type(frame: Any) -> None:
    """The part of `check_frame` that also applies to a frame on the GPU."""
    if frame.dtype.type not in (np.uint8, np.uint16):
        raise FrameTypeError(f"the frame's type is {frame.dtype}; convert it to uint8 or uint16")
    if len(frame.shape) < 2 or frame.shape[2:] not in ((), (1,), (3,)):
        raise FrameError(
            f"the frame's shape is {frame.shape}; it must be HxWx3 (colour) or HxW (grey)"
        )
    check_size(*frame.shape[:2])


def swapped(frame: Array) -> Array:
    """Convert RGB to BGR, or BGR to RGB. A grey frame is returned unchanged."""
    if frame.shape[2:] != (3,):
        return frame
    if frame.dtype not in (np.uint8, np.uint16):  # OpenCV is faster, but takes few other types
        return frame[..., ::-1].copy()
    return cv2.cvtColor(frame, cv2.COLOR_RGB2BGR)
