"""A frame on its way from a source to the sinks."""

from dataclasses import dataclass
from typing import Literal

from whitener_edge.arrays import Array
from whitener_edge.media.video.format import VideoFormat

Status = Literal["denoised", "passed_through", "bypassed", "no_signal"]
STATUS_LABELS: dict[Status, str] = {
    "passed_through": "NOT DENOISED",
    "bypassed": "NOT DENOISED (bypass)",
    "no_signal": "NO SIGNAL",
}


@dataclass(frozen=True)
class Frame:
    """Its arrays are read-only, since every sink gets the same ones. They are never reused."""

    pixels: Array  # what to show: denoised, raw, or a NO SIGNAL card
    raw: Array
    status: Status
    captured: float  # on the `time.monotonic` clock
    format: VideoFormat
    strength: float = 1.0  # with which it was denoised, if it was
    _rgb_raw: Array | None = None  # `raw` in RGB, if it arrived so. It saves a conversion.

    def __post_init__(self) -> None:
        self.pixels.flags.writeable = self.raw.flags.writeable = False
