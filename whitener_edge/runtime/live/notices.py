"""Logging warnings on a separate thread, so that a blocked log cannot delay the picture."""

import logging
from threading import Thread

from whitener_edge.runtime.live.addresses import scrubbed
from whitener_edge.runtime.live.mailbox import Mailbox

_log = logging.getLogger("whitener_edge.live")
_BACKLOG, _SECONDS_TO_CLOSE = 200, 1.0


class Notices(Thread):
    def __init__(self) -> None:
        super().__init__(name="whitener-log", daemon=True)
        self._texts: Mailbox[str] = Mailbox(_BACKLOG)

    def warn(self, text: str) -> None:
        self._texts.put(text)

    def run(self) -> None:
        for text in self._texts:
            _log.warning("%s", scrubbed(text))

    def close(self) -> None:
        self._texts.close()
        self.join(_SECONDS_TO_CLOSE)
