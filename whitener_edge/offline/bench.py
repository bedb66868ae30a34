"""Timing a denoiser beside OpenCV's non-local means, on the same frame."""

import itertools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.media.conversion import from_bgr
from whitener_edge.sdk.denoiser import Denoiser
from whitener_edge.sdk.diagnosis import percentiles

_WARM_UP_CALLS = 3
_PEER_CALLS = 3


@dataclass(frozen=True)
class Timing:
    width: int
    height: int
    p50_ms: float
    p99_ms: float
    fps: float
    single_ms: float  # a call with no memory
    opencv_nlm_ms: float | None
    speedup: float | None
    calls: int
    latency_ms: dict[str, float]  # percentiles of the stream


def milliseconds(call: Callable[[], object], times: int) -> list[float]:
    spans = []
    for _ in range(times):
        started = time.perf_counter()
        call()
        spans.append(1000 * (time.perf_counter() - started))
    return spans


def time_denoiser(
    denoiser: Denoiser, pictures: Sequence[Array], calls: int, with_peer: bool
) -> Timing:
    """`pictures` are a short clip in BGR, which is played in a loop."""
    frames = [from_bgr(each, denoiser._layout) for each in pictures]

    def timed(denoise: Callable[[Array], Array]) -> list[float]:
        clip = itertools.cycle(frames)
        return milliseconds(lambda: denoise(next(clip)), _WARM_UP_CALLS + calls)[_WARM_UP_CALLS:]

    latency = percentiles(timed(denoiser.stream()))
    p50, p99 = latency["p50"], latency["p99"]
    single, frame = float(np.median(timed(denoiser))), pictures[0]
    peer = None
    if with_peer:
        peer = float(
            np.median(milliseconds(lambda: cv2.fastNlMeansDenoisingColored(frame), _PEER_CALLS))
        )
    return Timing(
        frame.shape[1],
        frame.shape[0],
        p50,
        p99,
        1000 / p50,
        single,
        peer,
        peer and peer / p50,
        calls,
        latency,
    )
