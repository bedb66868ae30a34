"""A frame on its way from a source to the sinks."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from whitener_edge.arrays import Array
from whitener_edge.frames.blend import FULL_BLEND, Blend
from whitener_edge.frames.pixel_layouts import BGR, PixelLayout
from whitener_edge.frames.value_range import white_at
from whitener_edge.media.conversion import from_bgr, to_bgr
from whitener_edge.media.video.format import VideoFormat

Status = Literal["denoised", "passed_through", "bypassed", "no_signal"]
STATUS_LABELS: dict[Status, str] = {
    "passed_through": "NOT DENOISED",
    "bypassed": "NOT DENOISED (bypass)",
    "no_signal": "NO SIGNAL",
}


@dataclass(frozen=True)
class Frame:
    """One frame, as a `Sink` receives it. Its arrays are read-only, and the sink may keep them.

    Attributes:
        pixels: what to show: the denoised frame, the raw frame, or a NO SIGNAL card.
        raw: the frame as it came from the source.
        status: "denoised", "passed_through", "bypassed" or "no_signal".
        captured: the capture time in seconds, on the `time.monotonic` clock.
        format: the source's pixel format, colour space and frame rate.
        strength: the strength that was used, if the frame was denoised.
    """

    _pixels: Array
    _raw: Array
    status: Status
    captured: float
    format: VideoFormat
    _blend: Blend = FULL_BLEND
    # The arrays stay as the source gave them until a sink reads them, on its own thread.
    _stored_as: PixelLayout = BGR
    _read_as: PixelLayout = BGR

    @cached_property
    def pixels(self) -> Array:
        return self._converted(self._pixels)

    @cached_property
    def raw(self) -> Array:
        return self._converted(self._raw)

    @property
    def strength(self) -> float:
        return self._blend.strength

    def _converted(self, stored: Array) -> Array:
        if self._stored_as != self._read_as:
            white = self.format.stated_bits and white_at(self.format.stated_bits)
            stored = from_bgr(to_bgr(stored, self._stored_as, white), self._read_as, white)
        stored.flags.writeable = False
        return stored
