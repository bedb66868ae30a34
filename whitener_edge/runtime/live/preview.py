"""The newest picture, held for a window or a page to show."""

import time

import cv2
import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.runtime.frames import bits_needed
from whitener_edge.runtime.live.frame import Frame

_SECONDS_UNTIL_STALE = 1.0


class Preview:
    """A sink. With `compare`, the input is shown to the left of the result."""

    backlog = 1

    def __init__(self, compare: bool = False) -> None:
        self._compare = compare
        self._bits = 8
        self._newest: tuple[Frame, float] | None = None

    def write(self, frame: Frame) -> None:
        if frame.raw.itemsize > 1:
            self._bits = max(self._bits, frame.format.stated_bits or bits_needed(frame.raw))
        self._newest = frame, time.monotonic()

    def close(self) -> None:
        self._newest = None

    def current(self) -> Frame | None:
        """None if there is no live frame. An old one would pass for the present."""
        if newest := self._newest:
            frame, arrived = newest
            if time.monotonic() - arrived < max(_SECONDS_UNTIL_STALE, 2 / float(frame.format.rate)):
                return frame
        return None

    def render(self, frame: Frame | None) -> Array:
        """An 8-bit BGR picture with square pixels."""
        if frame is None:
            return _labelled(np.zeros((480, 640, 3), np.uint8), "NO SIGNAL")
        picture = self._displayable(frame.pixels, frame)
        if frame.denoised is None:
            return _labelled(picture, "NOT DENOISED")
        if self._compare:
            before = self._displayable(frame.raw, frame)
            return np.hstack([_labelled(before, "input"), _labelled(picture, "denoised")])
        return picture

    def _displayable(self, pixels: Array, frame: Frame) -> Array:
        picture = cv2.convertScaleAbs(pixels, alpha=255 / (2**self._bits - 1))
        if frame.format.sample_aspect not in (None, 1):
            picture = cv2.resize(picture, None, fx=float(frame.format.sample_aspect or 1), fy=1)
        return cv2.cvtColor(picture, cv2.COLOR_GRAY2BGR) if picture.ndim == 2 else picture


def _labelled(picture: Array, text: str) -> Array:
    cv2.rectangle(picture, (0, 0), (16 + 14 * len(text), 34), (0, 0, 0), -1)
    cv2.putText(
        picture, text, (8, 24), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (255, 255, 255), 1, cv2.LINE_AA
    )
    return picture
