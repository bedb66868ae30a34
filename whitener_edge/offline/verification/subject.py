"""The model under test, as the trials see it: pictures in levels of 255 go in and come out."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.errors import ArgumentError

Denoise = Callable[[Array], Array]


def in_levels(frame: Array) -> Array:
    return frame * np.float32(255 / np.iinfo(frame.dtype).max)


def as_frame(levels: Array, dtype: np.dtype[np.integer]) -> Array:
    return np.asarray(np.rint(levels.clip(0, 255) * (np.iinfo(dtype).max / 255)), dtype)


class Subject(NamedTuple):
    start: Callable[[], Denoise]  # gives a function with no memory of earlier frames
    is_stream: bool

    def last_of(self, frames: Sequence[Array]) -> Array:
        """The result for the last of these frames, (H, W, C), in levels of 255."""
        denoise = self.start()
        for frame in frames if self.is_stream else frames[-1:]:
            # A copy, since a user's function may work in place.
            given = (frame[..., 0] if frame.shape[2] == 1 else frame).copy()
            result = denoise(given)
            wanted = (given.shape, given.dtype)
            if not isinstance(result, np.ndarray) or (result.shape, result.dtype) != wanted:
                raise ArgumentError(
                    f"a model must return an array like its frame, {given.dtype} {given.shape}"
                )
        return in_levels(np.atleast_3d(result))
