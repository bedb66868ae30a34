"""Lanes for the GPU backends, so that one call can copy data while another computes."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from threading import Semaphore

import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.runtime.backends.base import Program, Tensors
from whitener_edge.runtime.cores import usable_cores

_MOST_LANES = 2
_BYTES_PER_COPIER = 1_000_000
_MOST_COPIERS = min(4, usable_cores())
_copiers = ThreadPoolExecutor(_MOST_COPIERS, "whitener-copy")


class Lanes:
    """A program made of lanes, each with its own stream and buffers, for one call at a time.

    The second lane is made only when two calls meet, since it doubles the GPU memory.
    """

    def __init__(self, new_lane: Callable[[], Program]) -> None:
        self._new_lane = new_lane
        self._free = Semaphore(_MOST_LANES)
        self.idle = [new_lane()]

    def __call__(self, inputs: Tensors, outputs: Tensors) -> None:
        with self._free:
            try:
                lane = self.idle.pop()
            except IndexError:
                lane = self._new_lane()
            try:
                lane(inputs, outputs)
            finally:
                self.idle.append(lane)


def copy_bytes(target: Array, source: Array) -> None:
    """Copy to or from pinned memory. On one core, this takes longer than the GPU's whole work."""
    target, source = (array.reshape(-1).view(np.uint8) for array in (target, source))
    step = -(-len(source) // max(1, min(_MOST_COPIERS, len(source) // _BYTES_PER_COPIER)))
    others = [
        _copiers.submit(np.copyto, target[start : start + step], source[start : start + step])
        for start in range(step, len(source), step)
    ]
    np.copyto(target[:step], source[:step])
    for other in others:
        other.result()
