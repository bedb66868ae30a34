"""Frames that come from other array libraries, and results that go back to the same library."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.errors import FrameError, FrameTypeError, first_line


def host_view_of(array: Any) -> Array:
    """Return a numpy view of an array in main memory."""
    if isinstance(array, np.ndarray):
        return array
    if not hasattr(array, "__dlpack__"):
        raise FrameTypeError(
            f"a frame must be a numpy array or an array with DLPack, not {type(array).__name__}"
        )
    try:
        return np.from_dlpack(array)
    except Exception as error:  # each library raises its own kinds
        raise FrameTypeError(f"cannot read the frame with DLPack: {first_line(error)}") from error


def in_library_of(frame: Any, result: Array) -> Any:
    """Return a result in main memory as the frame's library has it, or else as it is."""
    adopt = None if isinstance(frame, np.ndarray) else _function_beside(frame, "from_dlpack")
    return adopt(result) if adopt else result


def empty_on_gpu_like(frame: Any) -> Any:
    if make := _function_beside(frame, "empty_like"):
        return make(frame)
    raise FrameError(
        f"{type(frame).__module__} has no empty_like for the result; pass a GPU array as out="
    )


def _function_beside(array: Any, name: str) -> Callable[[Any], Any] | None:
    module = type(array).__module__
    found = (getattr(sys.modules.get(each), name, None) for each in (module, module.split(".")[0]))
    return next(filter(None, found), None)
