"""Copying a core graph into a wrapped graph, with shortcuts where it reads 8-bit pixels."""

from typing import NamedTuple

import numpy as np
import onnx

from whitener_edge.arrays import Array
from whitener_edge.runtime.graphs.builder import (
    CORE_INPUT,
    CORE_OUTPUT,
    LARGEST_WEIGHT,
    ONE_LEVEL,
    attributes_of,
    constants_of,
)
from whitener_edge.runtime.graphs.rewriting import rounded_keeping_sums
from whitener_edge.runtime.graphs.tensor import GraphTensor, concat


class YuvBlocks(NamedTuple):
    """The 8-bit blocks that a picture was converted from, as `(values - zero) @ to_bgr`."""

    values: GraphTensor
    size: tuple[int, int]  # rows and columns of blocks
    zero: Array
    to_bgr: Array
    letters: Array  # Y, U or V, for each value


class Picture(NamedTuple):
    """Blocks of BGR or grey in the model's size rule, in each form that costs nothing extra."""

    floats: GraphTensor  # white is 1
    uint8: GraphTensor | None = None
    pixels: GraphTensor | None = None  # already joined to a padded frame, in uint8 if `uint8` is
    yuv: YuvBlocks | None = None


def splice(core: onnx.ModelProto, name: str, given: Picture) -> GraphTensor:
    """Copy the core's nodes into the graph, with `given` as input, and return their output."""
    core, graph = onnx.compose.add_prefix(core, f"{name}/"), given.floats.graph
    constants = constants_of(core)
    graph.take_constants(core)
    core_input = given.floats.named(f"{name}/{CORE_INPUT}").name
    uint8_blocks = uint8_planes = None  # the core's names for the picture in those forms
    for node in core.graph.node:
        reads_frame = len(node.input) > 1 and node.input[0] == core_input
        operand = constants.get(node.input[1]) if reads_frame else None
        if node.op_type == "Transpose" and node.input[0] == uint8_blocks:
            uint8_planes = node.output[0] if attributes_of(node)["perm"] == [0, 3, 1, 2] else None
        if given.yuv and _is_plain_convolution(node) and node.input[0] == uint8_planes:
            _convolve_yuv(node, constants, given.yuv)
        elif given.uint8 is None or operand is None:
            graph.nodes.append(node)
        elif node.op_type == "QuantizeLinear" and operand == ONE_LEVEL:
            uint8_blocks = given.uint8.named(node.output[0]).name
        elif node.op_type == "MatMul" and np.isin(np.abs(operand), range(LARGEST_WEIGHT + 1)).all():
            product = graph.integer_product(
                given.uint8.name, ONE_LEVEL, np.uint8(0), operand.astype(np.int8), np.float32(1)
            )
            graph.add("Identity", product, output=node.output[0])
        else:
            graph.nodes.append(node)
    return given.floats.sibling(f"{name}/{CORE_OUTPUT}")


def _is_plain_convolution(node: onnx.NodeProto) -> bool:
    stated = attributes_of(node) if node.op_type == "QLinearConv" else {}
    return len(node.input) == 9 and stated.get("group") == 1 and stated.get("pads") == [1] * 4


def _convolve_yuv(node: onnx.NodeProto, constants: dict[str, Array], yuv: YuvBlocks) -> None:
    """Fold the conversion to BGR into a convolution's weights.

    YUV has as few as half the values, so this saves more time than the conversions cost.
    """
    old_integers, old_steps, old_bias = (constants[node.input[place]] for place in (3, 4, 8))
    weights = np.einsum("ocyx,vc,o->ovyx", old_integers, yuv.to_bgr, old_steps)
    steps = np.abs(weights).max((1, 2, 3)).clip(1e-9) / (LARGEST_WEIGHT - 1)
    integers = weights / steps[:, None, None, None]
    for letter in "YUV":
        integers[:, yuv.letters == letter] = rounded_keeping_sums(
            integers[:, yuv.letters == letter]
        )
    bias = np.rint(old_bias * old_steps / steps - np.einsum("ovyx,v->o", integers, yuv.zero))

    # The convolution's own padding is zeros, which is black in BGR but green in YUV.
    padded, (rows, columns) = yuv.values, yuv.size
    for axis, shape in ((2, (1, rows, 1, 1)), (1, (1, 1, columns + 2, 1))):
        black = padded.sibling(padded.graph.constant(np.tile(yuv.zero.astype(np.uint8), shape)))
        padded = concat([black, padded, black], axis)
    padded.transpose(0, 3, 1, 2).apply(
        "QLinearConv", *node.input[1:3], integers.astype(np.int8), steps.astype(np.float32),
        *node.input[5:8], bias.astype(np.int32),
        output=node.output[0], **attributes_of(node) | {"pads": [0] * 4},
    )  # fmt: skip
