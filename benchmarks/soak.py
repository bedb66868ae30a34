"""A long run under faults. It exits with 1 if it hangs, leaks or loses a frame. Needs glibc.

    python benchmarks/soak.py [--frames 100000] [--failures 100] [--fps 400]

The source fails, stalls and changes size. The real model raises, stalls, and once never returns.
One output is blocked throughout, and a recording, the page and a counter go on beside it.
"""

import argparse
import ctypes
import faulthandler
import logging
import os
import secrets
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import closing, suppress
from itertools import cycle
from pathlib import Path
from urllib.request import Request, urlopen

import numpy as np

from whitener_edge import Denoiser, Pipeline
from whitener_edge.live import Page, Sink
from whitener_edge.media.video.reader import VideoReader
from whitener_edge.phantom import Phantom

TOKEN = secrets.token_urlsafe()
SIZES = [(96, 128), (120, 160), (75, 101), (128, 128)]
SECONDS_PER_FAULT = 12
MOST_RESIDENT_GROWTH_MB, MOST_HEAP_GROWTH_MB = 10, 2
FOR_EVER = threading.Event()


class Camera:
    def __init__(self, frames, failures, fps):
        self.sent = self.failed = 0
        self.size = None
        self.frames, self.period, self.per_life = frames, 1 / fps, frames // (failures + 1) + 1
        self.pictures = [Phantom(*size).noisy(0) for size in SIZES]

    def __call__(self):
        with tempfile.TemporaryFile():  # a handle, to leak if a lost source is not closed
            picture, start = self.pictures[self.failed // 5 % len(SIZES)], time.monotonic()
            self.size = picture.shape[:2]
            for number in range(self.per_life):
                if self.sent == self.frames:
                    return
                time.sleep(max(0, start + number * self.period - time.monotonic()))
                self.sent += 1
                yield picture
            self.failed += 1
            time.sleep(0.7 * (self.failed % 10 == 0))
            raise OSError("unplugged")


class Faulty(Denoiser):
    def __init__(self):
        super().__init__()
        self.made, self._next_at = Counter(), time.monotonic() + SECONDS_PER_FAULT
        self._kinds = cycle(("error", "stall"))

    def _live_stream(self, layout, field):
        stream = super()._live_stream(layout, field)

        def call(frame):
            if time.monotonic() > self._next_at:
                self._next_at += SECONDS_PER_FAULT
                kind = next(self._kinds) if self.made else "hang"
                self.made[kind] += 1
                if kind == "error":
                    raise RuntimeError("out of memory")
                FOR_EVER.wait(1.5 if kind == "stall" else None)
            return stream(frame)

        call.passed_through = False
        return call


class Tally(Sink):
    backlog = 200

    def __init__(self):
        self.statuses, self.longest_gap, self._last = Counter(), 0, None

    def write(self, frame):
        now = time.monotonic()
        self.statuses[frame.status] += 1
        self.longest_gap, self._last = max(self.longest_gap, now - (self._last or now)), now


def blocked(_):
    FOR_EVER.wait()


class Heap(ctypes.Structure):
    """glibc's `mallinfo2`: the fifth and eighth figures are the bytes in use."""

    _fields_ = (("figures", ctypes.c_size_t * 10),)


def resources():
    """Resident memory also holds what has been freed, and what of the libraries has been run."""
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = Heap
    heap = mallinfo().figures
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    threads, handles = (len(os.listdir(f"/proc/self/{each}")) for each in ("task", "fd"))
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6, (heap[4] + heap[7]) / 1e6, threads, handles


def frames_in_files(folder):
    total = 0
    for path in Path(folder).iterdir():
        with closing(VideoReader(path)) as reader:
            total += sum(1 for _ in reader.timed_frames())
            reader.check_whole()
    return total


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=100_000)
    parser.add_argument("--failures", type=int, default=100)
    parser.add_argument("--fps", type=float, default=400)
    arguments = parser.parse_args()
    logging.disable()
    faulthandler.dump_traceback_later(2 * arguments.frames / arguments.fps + 60, exit=True)
    camera, tally, page, samples = Camera(**vars(arguments)), Tally(), Page(token=TOKEN), []
    picture = Request(f"{page.url}frame.jpg", headers={"Authorization": f"Bearer {TOKEN}"})
    started = time.monotonic()
    with Faulty() as denoise, tempfile.TemporaryDirectory() as folder:
        with Pipeline(camera, denoise, [tally, f"{folder}/out.mp4", blocked, page]) as live:
            while not live.wait(0.5) and camera.sent < camera.frames:
                if camera.size == SIZES[-1]:  # the encoder's threads and memory vary with the size
                    samples.append(resources())
                with suppress(OSError), urlopen(picture, timeout=5) as response:
                    response.read()
            live.wait()
        recorded = frames_in_files(folder)
    stats, cards = live.stats, tally.statuses["no_signal"]
    print(f"{time.monotonic() - started:.0f} s; source failures {camera.failed}; {denoise.made}")
    print(f"{stats}\n{tally.statuses}; longest gap {tally.longest_gap:.2f} s; {recorded} recorded")
    fifths = np.array([np.median(part, 0) for part in np.array_split(np.array(samples), 5)])
    for name, values in zip(
        ("resident MB", "heap MB", "threads", "handles"), fifths.T, strict=True
    ):
        print(f"{name} by fifths of the run: {values.round(1).tolist()}")
    growth = fifths[-1] - fifths[1]  # the first still has code to load
    verdicts = {
        "every frame is counted in": stats.frames_in == camera.sent == camera.frames,
        "every frame out arrived": stats.frames_out == tally.statuses.total() - cards,
        "raw frames are marked": stats.passed_through == tally.statuses["passed_through"],
        "each output's account adds up": all(
            each.written + each.missed == stats.frames_out for each in stats.outputs
        ),
        "the files hold what was written": 0 <= recorded - stats.outputs[1].written <= cards,
        "it came back from each failure": stats.reconnects == camera.failed,
        # One that falls within a stall of the backend may be over before the next frame is due.
        "failures showed NO SIGNAL": stats.signal_losses >= camera.failed - denoise.made.total(),
        "denoising came back": tally.statuses["denoised"] > stats.passed_through > 0,
        "the picture never stood still": tally.longest_gap < 1.1,
        "memory is flat": growth[0] <= MOST_RESIDENT_GROWTH_MB and growth[1] <= MOST_HEAP_GROWTH_MB,
        "threads and handles are flat": max(growth[2:]) <= 0,
    }
    for name, holds in verdicts.items():
        print("ok    " if holds else "FAILED", name)
    sys.exit(not all(verdicts.values()))


if __name__ == "__main__":
    main()
