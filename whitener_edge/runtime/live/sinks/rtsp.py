"""Publishing to an RTSP server."""

import pickle
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from whitener_edge.arrays import Array
from whitener_edge.errors import MediaError
from whitener_edge.media.video.format import Converter, VideoFormat
from whitener_edge.runtime.live.addresses import scrubbed, without_secrets
from whitener_edge.runtime.live.display import Display, blank, letterboxed
from whitener_edge.runtime.live.frame import Frame
from whitener_edge.runtime.live.sinks.base import Sink

_PUBLISHER = Path(__file__).with_name("rtsp_publisher.py")
_STORED = VideoFormat("yuv420p")
_CARDS_AT_THE_END = 4  # NO SIGNAL cards at the end, or a player would freeze on the last frame


def _new_publisher() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, str(_PUBLISHER)],
        stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL,
        # Ctrl-C must reach only this process, which then closes the publisher.
        start_new_session=True,
    )  # fmt: skip


class RtspOutput(Sink):
    reconnects = True

    def __init__(self, url: str) -> None:
        self._url = "rtsp" + url[len("rtsp") :]
        self._display, self._converter = Display(), Converter(VideoFormat("bgr24"))
        self._size: tuple[int, int] | None = None
        self._last: Frame | None = None  # while it is connected
        self._publisher: subprocess.Popen[bytes] | None = _new_publisher()

    @property
    def name(self) -> str:
        return without_secrets(self._url)

    def write(self, frame: Frame) -> None:
        picture = self._display.render(frame)
        height, width = picture.shape[:2]
        self._size = self._size or (height + height % 2, width + width % 2)
        self._last = None
        self._publish(letterboxed(picture, *self._size), frame)
        self._last = frame

    def close(self) -> None:
        with suppress(MediaError):
            for _ in range(_CARDS_AT_THE_END):
                if self._last and self._size:
                    self._publish(blank(*self._size), self._last)
        self._end_publisher()

    def _publish(self, picture: Array, frame: Frame) -> None:
        self._publisher = self._publisher or _new_publisher()
        requests, answers = self._publisher.stdin, self._publisher.stdout
        assert requests
        assert answers
        planes = self._converter.to_video(picture, _STORED).to_ndarray()
        with suppress(BrokenPipeError):
            pickle.dump((self._url, planes, frame.captured, frame.format.rate), requests, 5)
            requests.flush()
        if not (answer := answers.readline().decode()):
            self._end_publisher()
            answer = "its encoder has ended"
        if answer.strip():
            raise MediaError(f"cannot publish to {self.name}: {scrubbed(answer.strip())}")

    def _end_publisher(self) -> None:
        publisher, self._publisher = self._publisher, None
        if publisher:
            try:
                publisher.communicate(timeout=1)
            except subprocess.TimeoutExpired:
                publisher.kill()
                publisher.communicate()
