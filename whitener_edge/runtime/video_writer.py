"""Recording frames as they come."""

from fractions import Fraction
from pathlib import Path

import av
from av.container import OutputContainer

from whitener_edge.errors import MediaError, writing
from whitener_edge.runtime.container import open_container
from whitener_edge.runtime.video_encoding import Encoding
from whitener_edge.runtime.video_format import Converter, VideoFormat
from whitener_edge.runtime.video_reader import TimedPixels


class VideoWriter:
    """Takes frames of one size, with rising times."""

    def __init__(
        self, path: Path, video: VideoFormat, size: tuple[int, ...], tick: Fraction
    ) -> None:
        self._encoding = Encoding.choose(path, video, size, tick, live=True)
        self._converter = Converter(video)
        self._durations: dict[int | None, int] = {}
        self._name = path.name
        self._container: OutputContainer = open_container(path, "w", **_muxing(path))
        self._stream = self._encoding.add_to(self._container)

    def write(self, frame: TimedPixels) -> None:
        size, tick = self._encoding.size, self._encoding.tick
        if frame.pixels.shape[:2] != size:
            (height, width), (new_height, new_width) = size, frame.pixels.shape[:2]
            raise MediaError(
                f"the frame size changes from {width}x{height} to {new_width}x{new_height} at "
                f"{float(frame.time):.1f} s, and a recording holds one size"
            )
        encodable = self._converter.to_video(frame.pixels, self._encoding.stored)
        encodable.pts, encodable.time_base = round(frame.time / tick), tick
        self._durations[encodable.pts] = round(frame.duration / tick)
        with writing(self._name):
            self._encode(encodable)

    def close(self) -> None:
        with writing(self._name), self._container:
            self._encode(None)

    def _encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            # Encoders forget durations, and without the last one players drop the last frame.
            packet.duration = self._durations.pop(packet.pts, 0)
            self._container.mux(packet)


def _muxing(path: Path) -> dict[str, str]:
    """A second at a time, so that the file still plays if the process is killed."""
    if path.suffix.lower() == ".mkv":
        return {"flush_packets": "1", "cluster_time_limit": "1000"}
    return {"flush_packets": "1", "movflags": "hybrid_fragmented", "frag_duration": "1000000"}
