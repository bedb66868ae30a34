"""A frame on its way from a source to the sinks."""

from dataclasses import dataclass

from whitener_edge.arrays import Array
from whitener_edge.runtime.video_format import VideoFormat


@dataclass(frozen=True)
class Frame:
    raw: Array
    captured: float  # on the `time.monotonic` clock
    format: VideoFormat
    denoised: Array | None = None  # stays None in a frame that is passed through

    @property
    def pixels(self) -> Array:
        return self.raw if self.denoised is None else self.denoised
