"""A network camera, or an RTSP server."""

from collections.abc import Iterator
from threading import Event

import av
from av.container import InputContainer

from whitener_edge.errors import MediaError
from whitener_edge.media.video.container import DECODING
from whitener_edge.runtime.live.addresses import without_secrets
from whitener_edge.runtime.live.sources.base import STALL_SECONDS, Captured, Source
from whitener_edge.runtime.live.sources.receiver import WITHOUT_PROBING, Receiver

_BACKLOG = 64  # packets
_OPTIONS = {"rtsp_flags": "prefer_tcp", "allowed_media_types": "video", **WITHOUT_PROBING}


class Rtsp(Source):
    def __init__(self, url: str) -> None:
        self._url = "rtsp" + url[len("rtsp") :]  # FFmpeg knows it in lower case only
        self.description = without_secrets(url)
        self._receiver: Receiver | None = None

    def connect(self, stopping: Event) -> None:
        self._receiver = Receiver(self._open, _BACKLOG)
        if not self._receiver.wait_until_open(stopping, STALL_SECONDS):
            raise MediaError(
                f"cannot read {self.description}: {self._receiver.failure}; "
                "check the address, the path and the password"
            )

    def frames(self, stopping: Event) -> Iterator[Captured]:
        assert self._receiver
        yield from self._receiver.frames(stopping)
        if not stopping.is_set():  # a server that stops looks like the end of a file
            raise MediaError(f"{self.description}: {self._receiver.failure or 'the stream ended'}")

    def close(self) -> None:
        if self._receiver:
            self._receiver.close()
        self._receiver = None

    def _open(self) -> InputContainer:
        # FFmpeg's timeout is longer than ours, since our message is clearer.
        timeout = STALL_SECONDS + 1
        return av.open(
            self._url, "r", "rtsp", options=DECODING, container_options=_OPTIONS, timeout=timeout
        )
