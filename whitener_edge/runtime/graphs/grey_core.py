"""A form of an edge denoiser's core for grey frames, which skips all the work on colour.

A grey pixel counts as three equal colours, and the result as their mean. So the first layer needs a
third of its inputs, and only the luma coefficients reach the result.
"""

import numpy as np
import onnx

from whitener_edge.arrays import Array
from whitener_edge.frames.blocks import BLOCK_VALUES, COLOURS, cosine_columns, grey_to_colour
from whitener_edge.runtime.graphs.builder import (
    CORE_INPUT,
    CORE_OUTPUT,
    LARGEST_WEIGHT,
    constants_of,
)
from whitener_edge.runtime.graphs.rewriting import rounded_keeping_sums, with_tensors_fixed

_TO_COLOUR = grey_to_colour()
_MOVES = ("Clip", "DequantizeLinear", "Identity", "QuantizeLinear", "Transpose")
# For each kind of layer: the inputs that have a part for each output, and the axis of those parts.
_BY_OUTPUT = {
    "Conv": {1: 0, 2: 0},
    "QLinearConv": {3: 0, 4: 0, 5: 0, 8: 0},
    "MatMulIntegerToFloat": {1: 1, 3: 0, 6: 0},
}


def grey_core(core: onnx.ModelProto) -> onnx.ModelProto | None:
    """Return a core that takes and gives grey blocks, or None if this is no INT8 edge denoiser."""
    constants, makers = constants_of(core), {node.output[0]: node for node in core.graph.node}

    def maker_of(name: str) -> onnx.NodeProto:
        node = makers[name]
        return maker_of(node.input[0]) if node.op_type in _MOVES else node

    def reads_frame(name: str) -> bool:
        node = makers.get(name)
        return name == CORE_INPUT or bool(
            node and node.op_type in _MOVES and reads_frame(node.input[0])
        )

    readers = [
        node
        for node in core.graph.node
        if node.op_type not in _MOVES and any(map(reads_frame, node.input))
    ]
    if [node.op_type for node in readers] != ["QLinearConv", "MatMul"] or not np.array_equal(
        constants.get(readers[1].input[1], []), cosine_columns()
    ):
        return None
    (first, analysis), synthesis = readers, makers[CORE_OUTPUT]
    added, product = map(maker_of, makers[synthesis.input[0]].input)
    heads = [added, maker_of(product.input[0])]
    if any(head.op_type not in _BY_OUTPUT for head in heads):
        return None

    luma = np.arange(0, BLOCK_VALUES, COLOURS)
    changed = {
        analysis.input[1]: _TO_COLOUR @ constants[analysis.input[1]][:, luma],
        synthesis.input[1]: constants[synthesis.input[1]][luma] @ _TO_COLOUR.T / COLOURS,
        **_for_grey_input(first, constants),
    }
    for head in heads:
        for place, axis in _BY_OUTPUT[head.op_type].items():
            changed[head.input[place]] = constants[head.input[place]].take(luma, axis)
    return with_tensors_fixed(core, changed)


def _for_grey_input(layer: onnx.NodeProto, constants: dict[str, Array]) -> dict[str, Array]:
    names = [layer.input[place] for place in (3, 4, 8)]
    integers, steps, bias = (constants[name] for name in names)
    sums = np.einsum("ocyx,gc->ogyx", integers, _TO_COLOUR)
    growth = (np.abs(sums).max((1, 2, 3)) / (LARGEST_WEIGHT - 1)).clip(1)
    rounded = rounded_keeping_sums(sums / growth[:, None, None, None]).astype(np.int8)
    tensors = (
        rounded,
        (steps * growth).astype(np.float32),
        np.rint(bias / growth).astype(np.int32),
    )
    return dict(zip(names, tensors, strict=True))
