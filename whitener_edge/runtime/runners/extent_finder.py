"""Finding the values that a deep frame holds, while the frame stays on the GPU."""

import math

import numpy as np

from whitener_edge.frames.value_range import SIXTEEN_BITS, Extent, extent_from
from whitener_edge.runtime.backends.base import Backend
from whitener_edge.runtime.backends.device_arrays import DeviceArray
from whitener_edge.runtime.graphs.deep_frames import excess_graph, extent_graph, pair_count


class ExtentFinder:
    """For deep frames of one shape. Only a sample of their values comes to the host."""

    def __init__(self, backend: Backend, shape: tuple[int, ...]) -> None:
        self._program, self._pairs = backend.load(extent_graph(shape)), pair_count(shape)

    def __call__(self, frame: DeviceArray) -> Extent:
        pairs, extremes = np.empty((2, self._pairs), np.float32), np.empty(2, np.float32)

        def extremes_within(low: float, high: float) -> tuple[float, float]:
            low, high = math.ceil(low), math.floor(high)  # whole numbers are exact in FP32
            limits = {"black": np.array(low, np.float32), "span": np.array(high - low, np.float32)}
            self._program({"frame": frame, **limits}, {"pairs": pairs, "extremes": extremes})
            return float(extremes[0]), float(extremes[1])

        smallest, largest = extremes_within(*SIXTEEN_BITS)
        return extent_from(pairs[0], pairs[1], smallest, largest, extremes_within)


class FloatChecker:
    """Says whether float frames of one shape hold only values from 0 to 1."""

    def __init__(self, backend: Backend, shape: tuple[int, ...]) -> None:
        self._program = backend.load(excess_graph(shape))

    def __call__(self, frame: DeviceArray) -> bool:
        excess = np.empty((), np.float32)
        self._program({"frame": frame}, {"excess": excess})
        return bool(excess == 0)  # false for NaN too
