"""Running a GStreamer pipeline in a process of its own, for a source or an output.

That needs no OpenCV with GStreamer in it, and an element that hangs or crashes can be killed and
started again.
"""

import os
import re
import shlex
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path
from threading import Event, Thread
from typing import Literal

from whitener_edge.errors import ArgumentError, NotFoundError
from whitener_edge.runtime.live.addresses import scheme_of, scrubbed

PIPE = "fd={pipe}"  # in a pipeline's words, this stands for its end of the pipe
_LAUNCHER = "gst-launch-1.0"
_PIPE_BYTES = 1 << 20


def _split(pipeline: str) -> list[str]:
    try:
        return shlex.split(pipeline)
    except ValueError as error:
        raise ArgumentError(f"cannot read the GStreamer pipeline: {error}") from error


def words_of(pipeline: str, example: str) -> list[str]:
    if not (words := _split(pipeline)) or not words[0][:1].isalpha():
        raise ArgumentError(f"write a GStreamer pipeline like 'gst://{example}'")
    return words


def files_of(pipeline: str) -> list[Path]:
    """Return the files that a pipeline reads or writes."""
    values = (word.partition("=") for word in _split(pipeline))
    return [Path(value) for key, _, value in values if key == "location" and not scheme_of(value)]


def require_gstreamer(needed_by: str) -> None:
    if not shutil.which(_LAUNCHER):
        raise NotFoundError(
            f"{needed_by} needs {_LAUNCHER}; run `sudo apt install gstreamer1.0-tools "
            "gstreamer1.0-plugins-base gstreamer1.0-plugins-good`"
        )


class GstLaunch:
    """The caller owns `pipe`, a file descriptor to read the video from, or to write it to."""

    def __init__(self, words: list[str], use: Literal["read", "write"]) -> None:
        import fcntl  # Windows has no fcntl

        self.is_live = self.is_malformed = False
        self.has_started = Event()  # or has ended
        self.complaint: str | None = None
        self._needs = "end in raw 8-bit video" if use == "read" else "take raw video"
        self.pipe, theirs = os.pipe()[:: 1 if use == "read" else -1]
        with suppress(OSError, AttributeError):
            fcntl.fcntl(theirs, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        words = [f"fd={theirs}" if word == PIPE else word for word in words]
        try:
            # A new session, so that Ctrl-C does not end the child and look like a fault.
            self._process = subprocess.Popen(
                [_LAUNCHER, "--no-fault", *words],
                stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                pass_fds=[theirs], env=os.environ | {"LANGUAGE": "en"}, start_new_session=True,
                text=True, errors="replace",
            )  # fmt: skip
        finally:
            os.close(theirs)
        self._listener = Thread(target=self._listen, name="whitener-gstreamer", daemon=True)
        self._listener.start()

    @property
    def crash(self) -> str | None:
        status = self._process.poll()
        return None if status in (None, 0, -signal.SIGINT) else f"it ended with status {status}"

    def interrupt(self) -> None:
        self._process.send_signal(signal.SIGINT)

    def finish(self, seconds: float) -> None:
        """Wait for the process to end, and kill it if it does not."""
        try:
            self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._listener.join(1)

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                self.is_live |= line.startswith("Pipeline is live")
                self.is_malformed |= "erroneous pipeline" in line
                if line.startswith("New clock"):
                    self.has_started.set()
                elif "not-negotiated" in line or "could not link" in line:
                    self.complaint = f"its elements do not agree on a format; it must {self._needs}"
                elif found := re.match(r"(?:ERROR|WARNING: erroneous pipeline): (.*)", line):
                    # A property's value may be a password.
                    self.complaint = self.complaint or scrubbed(found[1].partition(' to "')[0])
        self.has_started.set()
