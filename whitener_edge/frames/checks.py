"""Checking that an array is a valid frame."""

import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.errors import FrameError, FrameTypeError

MAX_SIDE = 8192


def check_size(height: int, width: int) -> None:
    if not (1 <= height <= MAX_SIDE and 1 <= width <= MAX_SIDE):
        raise FrameError(f"the frame is {width}x{height}; each side must be 1 to {MAX_SIDE} pixels")


def check_frame(frame: Array) -> None:
    """Check for a colour or grey numpy frame of whole numbers. `Denoiser` takes more kinds."""
    check_type(frame)
    if frame.ndim < 2 or frame.shape[2:] not in ((), (1,), (3,)):
        raise FrameError(
            f"the frame's shape is {frame.shape}; it must be HxWx3 (colour) or HxW (grey)"
        )
    check_size(*frame.shape[:2])


def check_type(frame: Array) -> None:
    if not isinstance(frame, np.ndarray):
        raise FrameTypeError(f"a frame must be a numpy array, not {type(frame).__name__}")
    if frame.dtype.type not in (np.uint8, np.uint16):
        raise FrameTypeError(f"the frame's type is {frame.dtype}; convert it to uint8 or uint16")
