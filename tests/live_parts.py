"""What the live tests share."""

import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import numpy as np
import pytest

from whitener_edge import Pipeline
from whitener_edge.frames.blend import FULL_BLEND
from whitener_edge.frames.pixel_layouts import BGR
from whitener_edge.live import Feed, Sink
from whitener_edge.sdk.controls import Adjustable
from whitener_edge.sdk.loading import ModelInfo


def wait_until(condition, seconds=30):
    give_up_at = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < give_up_at, "it did not happen in time"
        time.sleep(0.005)
    return found


def lacking(reason):
    """CI installs every part, so there a skip would hide a fault."""
    (pytest.fail if os.environ.get("WHITENER_EDGE_NO_SKIPS") else pytest.skip)(reason)


def program(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    return found or lacking(f"needs {names[0]} on the path")


def numbered(number, size=(48, 64)):
    frame = np.full((*size, 3), 100, np.uint8)
    frame[0, 0, :2] = divmod(number, 256)
    return frame


def number_of(frame):
    return 256 * int(frame[0, 0, 0]) + int(frame[0, 0, 1])


def endless(period=0.01):
    for number in range(65536):
        yield numbered(number)
        time.sleep(period)


class Backend(Adjustable):
    """Stands in for a `Denoiser`. It copies each frame, after calling `before` with it."""

    _layout, _blend, bit_depth, passed_through = BGR, FULL_BLEND, None, False

    info = ModelInfo("copy", "numpy", "cpu", "fp32")
    model_label, temporal_label = "copy", "off"

    def __init__(self, before=lambda frame: None):
        self.before = before

    def _adjust(self, **controls):
        self._blend = self._blend.changed(**controls)

    def _live_stream(self, layout, field):
        return self

    def __call__(self, frame):
        self.before(frame)
        return frame.copy()


class Collector(Sink):
    backlog = 10_000

    def __init__(self):
        self.frames, self.closed = [], Event()

    def write(self, frame):
        self.frames.append(frame)

    def close(self):
        self.closed.set()

    @property
    def pictures(self):
        return [frame for frame in self.frames if frame.status != "no_signal"]

    @property
    def changes(self):
        """The statuses, without repeats."""
        statuses = [frame.status for frame in self.frames]
        return [now for was, now in zip([None, *statuses], statuses, strict=False) if now != was]

    def wait_for(self, status):
        """For a frame of that status, from now on."""
        start = len(self.frames)
        return wait_until(
            lambda: next((each for each in self.frames[start:] if each.status == status), None)
        )


def videos_of_five_kinds(phantom):
    """More kinds than a `Denoiser` keeps prepared, so that threads turn out each other's."""
    frames = [phantom.noisy(number)[:96, :128] for number in range(4)]
    changes = (
        lambda frame: frame,
        lambda frame: 255 - frame,
        lambda frame: frame[:33, :57],
        lambda frame: frame[..., 1],
        lambda frame: frame.astype(np.uint16) * 4,
        lambda frame: frame.astype(np.uint16) * 16,
        lambda frame: frame[..., 1].astype(np.uint16) * 256,
    )
    return [list(map(change, frames)) for change in changes]


def check_pipelines_at_once(denoise, phantom):
    videos = videos_of_five_kinds(phantom)[: 2 if denoise.info.backend == "tensorrt" else None]
    expected = [list(map(denoise.stream(), video)) for video in videos]

    def play(video):
        feed, seen = Feed(), Collector()
        with Pipeline(feed, denoise, [seen], deadline_ms=60_000, no_signal_ms=60_000):
            for count, frame in enumerate(video):
                feed.put(frame)
                wait_until(lambda: seen.pictures[count:])  # noqa: B023
        return [frame.pixels for frame in seen.pictures]

    with ThreadPoolExecutor(len(videos)) as pool:
        np.testing.assert_equal(list(pool.map(play, videos)), expected)


@contextmanager
def running(folder, *arguments, **environment):
    """`whitener-edge run`, with no desktop."""
    headless = {key: value for key, value in os.environ.items() if "DISPLAY" not in key}
    command = [sys.executable, "-m", "whitener_edge", "run", *map(str, arguments)]
    with subprocess.Popen(
        command, cwd=folder, env=headless | environment, stdout=subprocess.PIPE,
        stderr=subprocess.PIPE, text=True,
    ) as run:  # fmt: skip
        try:
            yield run
        finally:
            run.kill()
