"""What `value_range` does with numpy, as graph operations for frames that stay on a GPU."""

import math

import numpy as np
import onnx
from onnx import TensorProto, helper

from whitener_edge.frames.value_range import (
    SIXTEEN_BITS,
    Extent,
    extent_from,
    neighbour_step,
    sample_places,
)
from whitener_edge.runtime.backends.base import Backend
from whitener_edge.runtime.backends.device_arrays import DeviceArray
from whitener_edge.runtime.graphs.builder import GraphBuilder

_FAR = np.float32(2 * SIXTEEN_BITS.white)


class ExtentFinder:
    """For deep frames of one shape. Only a sample of their values comes to the host."""

    def __init__(self, backend: Backend, shape: tuple[int, ...]) -> None:
        self._program, self._pairs = backend.load(extent_graph(shape)), _pair_count(shape)

    def __call__(self, frame: DeviceArray) -> Extent:
        pairs, extremes = np.empty((2, self._pairs), np.float32), np.empty(2, np.float32)

        def extremes_within(low: float, high: float) -> tuple[float, float]:
            low, high = math.ceil(low), math.floor(high)  # whole numbers are exact in FP32
            limits = {"black": np.array(low, np.float32), "span": np.array(high - low, np.float32)}
            self._program({"frame": frame, **limits}, {"pairs": pairs, "extremes": extremes})
            return float(extremes[0]), float(extremes[1])

        smallest, largest = extremes_within(*SIXTEEN_BITS)
        return extent_from(pairs[0], pairs[1], smallest, largest, extremes_within)


def extent_graph(shape: tuple[int, ...]) -> onnx.ModelProto:
    """Gives a `frame`'s sampled `pairs`, and its `extremes` within `span` above `black`."""
    graph = GraphBuilder("extent")
    add = graph.add
    values = add("Reshape", joined_bytes(graph, add("Cast", "frame", to=TensorProto.FLOAT)), [-1])
    samples = [
        add("Slice", values, [each.start], [each.stop], [0], [each.step])
        for each in sample_places(shape)
    ]
    add("Concat", *samples, axis=0, output="pairs")
    away = add("Mul", _clipped_and_outliers(graph, values)[1], _FAR)
    smallest = add("Mul", add("Add", values, away), np.float32(-1))
    smallest = add("Mul", add("ReduceMax", smallest, keepdims=0), np.float32(-1))
    largest = add("ReduceMax", add("Sub", values, away), keepdims=0)
    extremes = [add("Reshape", each, [1]) for each in (smallest, largest)]
    add("Concat", *extremes, axis=0, output="extremes")

    tensor, in_bytes = helper.make_tensor_value_info, (shape[0], math.prod(shape[1:]), 2)
    return graph.model(
        [
            tensor("frame", TensorProto.UINT8, in_bytes),
            *(tensor(name, TensorProto.FLOAT, ()) for name in ("black", "span")),
        ],
        [
            tensor("pairs", TensorProto.FLOAT, (2 * _pair_count(shape),)),
            tensor("extremes", TensorProto.FLOAT, (2,)),
        ],
    )


def without_outliers(graph: GraphBuilder, pixels: str, shape: tuple[int, ...]) -> tuple[str, str]:
    """As `ValueRange.without`. It also gives a mask, which is 1 at each outlier."""
    clipped, is_outlier = _clipped_and_outliers(graph, pixels)
    values, step, size = (
        graph.add("Reshape", clipped, [-1]),
        neighbour_step(shape),
        math.prod(shape),
    )
    parts = [
        graph.add("Slice", values, [start], [stop], [0], [1])
        for start, stop in ((step, size), (0, step))
        if start < stop
    ]
    neighbours = graph.add("Reshape", graph.add("Concat", *parts, axis=0), shape)
    return chosen(graph, is_outlier, neighbours, clipped), is_outlier


def chosen(graph: GraphBuilder, mask: str, where_one: str, where_zero: str) -> str:
    """Exact for whole numbers."""
    change = graph.add("Mul", graph.add("Sub", where_one, where_zero), mask)
    return graph.add("Add", where_zero, change)


def joined_bytes(graph: GraphBuilder, pairs: str) -> str:
    low, high = (graph.add("Gather", pairs, [place], axis=2) for place in (0, 1))
    return graph.add("Add", low, graph.add("Mul", high, np.float32(256)))


def split_bytes(graph: GraphBuilder, values: str) -> str:
    high = graph.add("Floor", graph.add("Mul", values, np.float32(1 / 256)))
    low = graph.add("Sub", values, graph.add("Mul", high, np.float32(256)))
    return graph.add("Concat", low, high, axis=2)


def _clipped_and_outliers(graph: GraphBuilder, values: str) -> tuple[str, str]:
    clipped = graph.add("Min", graph.add("Max", values, "black"), graph.add("Add", "black", "span"))
    return clipped, graph.add("Abs", graph.add("Sign", graph.add("Sub", values, clipped)))


def _pair_count(shape: tuple[int, ...]) -> int:
    return len(range(math.prod(shape))[sample_places(shape)[0]])
