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
    """One frame, as a `Sink` receives it. Its arrays are read-only, and the sink may keep them.

    Attributes:
        pixels: what to show: the denoised frame, the raw frame, or a NO SIGNAL card.
        raw: the frame as it came from the source.
        status: "denoised", "passed_through", "bypassed" or "no_signal".
        captured: the capture time in seconds, on the `time.monotonic` clock.
        format: the source's pixel format, colour space and frame rate.
        strength: the strength that was used, if the frame was denoised.
    """

    pixels: Array
    raw: Array
    status: Status
    captured: float
    format: VideoFormat
    strength: float = 1.0
    _rgb_raw: Array | None = None  # `raw` in RGB, if it arrived so. It saves a conversion.

    def __post_init__(self) -> None:
        self.pixels.flags.writeable = self.raw.flags.writeable = False
