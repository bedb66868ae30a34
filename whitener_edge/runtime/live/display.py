"""Frames as a screen shows them: 8-bit BGR with square pixels, labelled unless denoised."""

from typing import Literal

import cv2
import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.frames.differences import rms_difference
from whitener_edge.frames.value_range import StreamRange
from whitener_edge.runtime.live.frame import STATUS_LABELS, Frame

View = Literal["picture", "removed"]

REMOVED_GAIN = 4
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_BLANK_SIZE = (480, 640)


class Display:
    """Use one for each video, since it remembers the white of deep frames."""

    def __init__(self) -> None:
        self._values, self._gain = StreamRange(), 1.0

    def render(self, frame: Frame | None, view: View = "picture", split: float = 0) -> Array:
        """The left part of the picture, up to the share `split`, shows the input."""
        picture = self.unlabelled(frame, view, split)
        if frame is None or frame.status != "denoised":
            return picture
        if view == "removed":
            return _labelled(picture, f"removed, x{REMOVED_GAIN}")
        if edge := round(split * picture.shape[1]):
            picture[:, edge : edge + 1] = 255
            _labelled(picture[:, :edge], "input")
            _labelled(picture[:, edge + 1 :], "denoised")
        return picture

    def unlabelled(
        self, frame: Frame | None, view: View, split: float, removed_gain: float = REMOVED_GAIN
    ) -> Array:
        """Like `render`, but a denoised frame gets no text and no divider."""
        if frame is None or frame.status == "no_signal":
            self._values.reset()  # another source may follow
            return blank(*(frame.pixels.shape[:2] if frame else _BLANK_SIZE))
        self._gain = gain = 255 / self._values.white_for(frame.raw, frame.format.stated_bits)
        if frame.status != "denoised":
            return _labelled(_squared(frame, frame.raw, gain), STATUS_LABELS[frame.status])
        if view == "removed":
            gain *= removed_gain
            removed = cv2.addWeighted(frame.raw, gain, frame.pixels, -gain, 128, dtype=cv2.CV_8U)
            return _squared(frame, removed, 1)
        picture = _squared(frame, frame.pixels, gain)
        if edge := round(split * picture.shape[1]):
            picture[:, :edge] = _squared(frame, frame.raw, gain)[:, :edge]
        return picture

    def removed_levels(self, frame: Frame) -> float:
        """Return the root mean square of what was removed from the frame that was last drawn."""
        return float(self._gain * rms_difference(frame.raw, frame.pixels))


def blank(height: int, width: int) -> Array:
    return no_signal_card(np.zeros((height, width, 3), np.uint8))


def no_signal_card(like: Array) -> Array:
    """Return a NO SIGNAL picture with the same shape, type and bit depth."""
    height, width = like.shape[:2]
    card = np.zeros(like.shape, np.uint8)
    scale = min(width / 400, height / 100)
    thickness = max(1, round(2 * scale))
    (across, down), _ = cv2.getTextSize("NO SIGNAL", _FONT, scale, thickness)
    corner = ((width - across) // 2, (height + down) // 2)
    cv2.putText(card, "NO SIGNAL", corner, _FONT, scale, (255, 255, 255), thickness, cv2.LINE_AA)
    scaled: Array = card.astype(like.dtype) * like.dtype.type(StreamRange().white_for(like) // 255)
    return scaled


def letterboxed(picture: Array, height: int, width: int) -> Array:
    """Fit a picture to a fixed size with black bars, for a receiver that cannot change size."""
    scale = min(height / picture.shape[0], width / picture.shape[1])
    # A side that was only rounded up to an even number is padded, to keep the picture sharp.
    if not (0 <= height - picture.shape[0] <= 1 and 0 <= width - picture.shape[1] <= 1):
        size = [max(1, round(scale * side)) for side in picture.shape[1::-1]]
        method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
        picture = cv2.resize(picture, size, interpolation=method)
    rows, columns = height - picture.shape[0], width - picture.shape[1]
    borders = (rows // 2, rows - rows // 2, columns // 2, columns - columns // 2)
    return cv2.copyMakeBorder(picture, *borders, cv2.BORDER_CONSTANT) if any(borders) else picture


def _squared(frame: Frame, pixels: Array, gain: float) -> Array:
    is_plain = pixels.itemsize == 1 and gain == 1
    picture = pixels.copy() if is_plain else cv2.convertScaleAbs(pixels, alpha=gain)
    if (aspect := frame.format.sample_aspect) and aspect != 1:
        picture = cv2.resize(picture, None, fx=float(aspect), fy=1)
    return cv2.cvtColor(picture, cv2.COLOR_GRAY2BGR) if picture.ndim == 2 else picture


def _labelled(picture: Array, text: str) -> Array:
    scale = max(0.4, picture.shape[0] / 900)
    thickness, margin = max(1, round(1.5 * scale)), round(12 * scale)
    (across, down), _ = cv2.getTextSize(text, _FONT, scale, thickness)
    label = np.zeros((down + 2 * margin, across + 2 * margin, 3), np.uint8)
    corner = (margin, margin + down)
    cv2.putText(label, text, corner, _FONT, scale, (255, 255, 255), thickness, cv2.LINE_AA)
    picture[: len(label), : label.shape[1]] = label[: len(picture), : picture.shape[1]]
    return picture
