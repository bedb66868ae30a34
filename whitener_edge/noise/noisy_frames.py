"""One device's noisy frames, in one form, with their measured noise."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.errors import TrainingError
from whitener_edge.frames.value_range import ValueRange, range_of
from whitener_edge.noise.device import DeviceNoise
from whitener_edge.noise.measuring import measure
from whitener_edge.noise.regions import live_pixels

SMALLEST_SIDE = 64
_GREY_TOLERANCE, _GREY_SHARE = 2 / 255, 0.98  # a coloured caption does not make colour footage


@dataclass(frozen=True)
class NoisyFrames:
    frames: list[Array]  # (H, W, C), using their type's whole range
    live: list[Array]
    noise: DeviceNoise

    @classmethod
    def of(cls, frames: Sequence[Array], grey: bool) -> "NoisyFrames":
        for frame in frames:
            if min(frame.shape[:2]) < SMALLEST_SIDE:
                raise TrainingError(
                    f"a frame of {frame.shape[1]}x{frame.shape[0]} is too small to learn from: "
                    f"each side needs {SMALLEST_SIDE} pixels"
                )
        alike = [with_colours(frame, grey) for frame in at_one_range(frames)]
        live = live_pixels(alike)
        return cls(alike, live, measure(alike, live))

    def window(self, rng: np.random.Generator, number: int, side: int) -> tuple[slice, slice]:
        """Try a few random squares of that frame, and return the first that is mostly picture."""
        live = self.live[number]
        for top, left in rng.integers(np.subtract(live.shape, side - 1), size=(4, 2)):
            window = np.s_[top : top + side, left : left + side]
            if live[window][::8, ::8].mean() > 0.3:
                break
        return window


def all_grey(frames: Sequence[Array]) -> bool:
    """Return whether the footage is grey, even if it is stored in colour."""
    tolerance = max(1, _GREY_TOLERANCE * max(range_of(frame).span for frame in frames))
    tints = (np.ptp(frame[::4, ::4], axis=2) for frame in frames)
    return all(np.mean(tint <= tolerance) > _GREY_SHARE for tint in tints)


def at_one_range(frames: Sequence[Array]) -> list[Array]:
    """Stretch all deep frames by the same factor, so that their noise stays comparable."""
    blacks, whites = zip(*map(range_of, frames), strict=True)
    values = ValueRange(min(blacks), max(whites)).nominal()
    return [_at_full_range(frame, values) for frame in frames]


def _at_full_range(frame: Array, values: ValueRange) -> Array:
    if frame.itemsize == 1:
        return frame
    return np.asarray(
        np.rint(values.above_black(frame) * np.float32(65535 / values.span)), np.uint16
    )


def with_colours(frame: Array, grey: bool) -> Array:
    if frame.shape[2] == (1 if grey else 3):
        return frame
    return np.atleast_3d(cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY if grey else cv2.COLOR_GRAY2BGR))
