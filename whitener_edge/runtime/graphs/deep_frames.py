"""The operations of `frames.value_range` as graphs, mostly for deep frames that stay on a GPU."""

import math

import numpy as np
import onnx
from onnx import TensorProto, helper

from whitener_edge.frames.value_range import (
    FLOAT_LIMITS,
    SIXTEEN_BITS,
    neighbour_step,
    sample_places,
)
from whitener_edge.runtime.graphs.builder import GraphBuilder
from whitener_edge.runtime.graphs.tensor import GraphTensor, concat

_FAR = np.float32(2 * SIXTEEN_BITS.white)


def extent_graph(shape: tuple[int, ...]) -> onnx.ModelProto:
    """Build a graph that samples `pairs` from a `frame`, and finds its `extremes`.

    The extremes leave out values that are not within `span` above `black`.
    """
    graph = GraphBuilder("extent")
    values = joined_bytes(GraphTensor(graph, "frame").apply("Cast", to=TensorProto.FLOAT)).reshape(
        -1
    )
    samples = [
        values.apply("Slice", [each.start], [each.stop], [0], [each.step])
        for each in sample_places(shape)
    ]
    concat(samples, axis=0, output="pairs")

    away = _clipped_and_outliers(values)[1] * _FAR
    smallest = ((values + away) * -1.0).apply("ReduceMax", keepdims=0) * -1.0
    largest = (values - away).apply("ReduceMax", keepdims=0)
    concat([smallest.reshape(1), largest.reshape(1)], axis=0, output="extremes")

    tensor, in_bytes = helper.make_tensor_value_info, (shape[0], math.prod(shape[1:]), 2)
    return graph.model(
        [
            tensor("frame", TensorProto.UINT8, in_bytes),
            *(tensor(name, TensorProto.FLOAT, ()) for name in ("black", "span")),
        ],
        [
            tensor("pairs", TensorProto.FLOAT, (2 * pair_count(shape),)),
            tensor("extremes", TensorProto.FLOAT, (2,)),
        ],
    )


def excess_graph(shape: tuple[int, ...]) -> onnx.ModelProto:
    """Build a graph that sums how far a float `frame` is outside its limits, as `excess`."""
    graph = GraphBuilder("excess")
    colours = GraphTensor(graph, "frame")
    if shape[2:] == (4,):
        colours = colours.take([0, 1, 2], axis=2)
    abs(colours - colours.clip(*FLOAT_LIMITS)).apply("ReduceSum", keepdims=0, output="excess")
    tensor = helper.make_tensor_value_info
    return graph.model(
        [tensor("frame", TensorProto.FLOAT, shape)], [tensor("excess", TensorProto.FLOAT, ())]
    )


def without_outliers(
    pixels: GraphTensor, shape: tuple[int, ...]
) -> tuple[GraphTensor, GraphTensor]:
    """Do what `ValueRange.without` does. Also return a mask that is 1 at each outlier."""
    clipped, is_outlier = _clipped_and_outliers(pixels)
    values, step = clipped.reshape(-1), neighbour_step(shape)
    parts = [
        values.apply("Slice", [start], [stop], [0], [1])
        for start, stop in ((step, math.prod(shape)), (0, step))
        if start < stop
    ]
    return where(is_outlier, concat(parts, axis=0).reshape(*shape), clipped), is_outlier


def in_one_pass(operation: str, tensor: GraphTensor) -> GraphTensor:
    """Convert a uint16 frame to floats in which `black` is 0 and `span` is 1, or back."""
    step = tensor.sibling("span").apply("Reciprocal")
    black = tensor.sibling("black").apply("Cast", to=TensorProto.UINT16)
    return tensor.sibling(tensor.graph.scaled_uint16(operation, tensor.name, step.name, black.name))


def where(mask: GraphTensor, if_one: GraphTensor, if_zero: GraphTensor) -> GraphTensor:
    """Choose by a mask of ones and zeros. The result is exact for whole numbers."""
    return if_zero + (if_one - if_zero) * mask


def joined_bytes(pairs: GraphTensor) -> GraphTensor:
    return pairs.take([0], axis=2) + pairs.take([1], axis=2) * 256.0


def split_bytes(values: GraphTensor) -> GraphTensor:
    high = (values * (1 / 256)).apply("Floor")
    return concat([values - high * 256.0, high], axis=2)


def _clipped_and_outliers(values: GraphTensor) -> tuple[GraphTensor, GraphTensor]:
    black, span = values.sibling("black"), values.sibling("span")
    clipped = values.maximum(black).minimum(black + span)
    return clipped, abs((values - clipped).apply("Sign"))


def pair_count(shape: tuple[int, ...]) -> int:
    return len(range(math.prod(shape))[sample_places(shape)[0]])
