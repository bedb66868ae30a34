"""The process behind an RTSP output. It reads frames from stdin, and answers each with one line.

The line is empty, or holds an error. A process can be killed when a server hangs, and a thread
cannot. It imports nothing from the package, so that it starts quickly.
"""

import math
import pickle
import sys
from contextlib import suppress
from fractions import Fraction
from typing import Any

import av

_TICK = Fraction(1, 1000)
_BT601, _LIMITED_RANGE = 6, 1
_MUXING = {"rtsp_transport": "tcp", "timeout": "2000000"}  # microseconds
_ENCODING = {"crf": "18", "preset": "ultrafast", "tune": "zerolatency", "forced-idr": "1"}
_SECONDS_PER_KEY_FRAME = 1  # a new viewer waits for one


class Connection:
    def __init__(self, url: str, first: av.VideoFrame, started: float, rate: Fraction) -> None:
        self._container = av.open(url, "w", "rtsp", container_options=_MUXING)
        self._stream = self._container.add_stream("libx264", rate, _ENCODING)
        encoder: Any = self._stream.codec_context
        encoder.width, encoder.height, encoder.time_base = first.width, first.height, _TICK
        encoder.colorspace, encoder.color_range = _BT601, _LIMITED_RANGE
        self._started, self._last_tick, self._key_at = started, -1, -math.inf

    def send(self, frame: av.VideoFrame, seconds: float) -> None:
        self._last_tick = max(round((seconds - self._started) / _TICK), self._last_tick + 1)
        frame.pts, frame.time_base = self._last_tick, _TICK
        if seconds - self._key_at >= _SECONDS_PER_KEY_FRAME:
            frame.pict_type, self._key_at = av.video.frame.PictureType.I, seconds
        self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        with suppress(av.FFmpegError):
            self._container.close()


def main() -> None:
    connection = None
    with suppress(EOFError, pickle.UnpicklingError, BrokenPipeError):
        while True:
            url, planes, seconds, rate = pickle.load(sys.stdin.buffer)
            frame = av.VideoFrame.from_ndarray(planes, "yuv420p")
            try:
                connection = connection or Connection(url, frame, seconds, rate)
                connection.send(frame, seconds)
                print(flush=True)
            except av.FFmpegError as error:
                print(error.strerror, flush=True)
                if connection:
                    connection.close()
                connection = None
    if connection:
        connection.close()


if __name__ == "__main__":
    main()
