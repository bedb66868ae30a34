"""What the layers of an FP32 graph see on example frames."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view

from whitener_edge.arrays import Array
from whitener_edge.calibration.precision.layers import Layer, LayerPlan
from whitener_edge.runtime.backends.onnx_runtime import open_session
from whitener_edge.runtime.graphs.builder import CORE_INPUT, attributes_of

BINS = 2048
_VALUES_PER_HISTOGRAM = 4096  # from each example
_MOST_INPUTS_WITH_MOMENTS = 1200  # their cost grows with the cube of this
_MOST_PATCHES = 512  # from each example


def tensors_on(
    core: onnx.ModelProto, names: Sequence[str], examples: Sequence[Array]
) -> Iterator[dict[str, Array]]:
    """The values that the named tensors take, for each example."""
    tapped = onnx.ModelProto()
    tapped.CopyFrom(core)
    inner = [name for name in names if name != CORE_INPUT]
    known = {output.name for output in core.graph.output}
    tapped.graph.output.extend(
        onnx.ValueInfoProto(name=name) for name in inner if name not in known
    )
    session = open_session(tapped)
    for example in examples:
        values = session.run(inner, {CORE_INPUT: example}) if inner else []
        yield dict(zip(inner, values, strict=True)) | {CORE_INPUT: example}


def work_on(plan: LayerPlan, example: Array) -> dict[str, int]:
    """How many multiplications each layer does."""
    (tensors,) = tensors_on(plan.core, [layer.output for layer in plan.layers.values()], [example])
    return {
        name: tensors[layer.output].size * layer.weight[0].size
        for name, layer in plan.layers.items()
    }


class Statistics:
    def __init__(self, plan: LayerPlan, examples: Sequence[Array]) -> None:
        """Run the graph on `examples`, which are values for its input."""
        # By range source: each example's lowest and highest value, and a sample of magnitudes.
        self.extremes: dict[str, list[tuple[float, float]]] = defaultdict(list)
        self._magnitudes: dict[str, list[Array]] = defaultdict(list)
        # For each layer and group, the sum of v v' over its input patches v, with a 1 for the bias.
        self.moments: dict[str, Array] = {}

        self._rng = np.random.default_rng(0)
        for tensors in tensors_on(plan.core, list(plan.range_source), examples):
            self._note_values(plan, tensors)
            for name, layer in plan.layers.items():
                if layer.weight[0].size <= _MOST_INPUTS_WITH_MOMENTS:
                    patches = self._patches(layer, tensors[layer.input])
                    products = (patches.swapaxes(1, 2) @ patches).astype(np.float64)
                    self.moments[name] = self.moments.get(name, 0) + products

    def histogram(self, source: str) -> Array:
        """Count magnitudes up to the largest. Zeros are left out, since every grid holds them."""
        magnitudes = np.concatenate(self._magnitudes[source])
        largest = max(float(np.abs(self.extremes[source]).max()), 1e-6)
        return np.histogram(magnitudes[magnitudes > 0], BINS, (0, largest))[0]

    def _note_values(self, plan: LayerPlan, tensors: dict[str, Array]) -> None:
        groups = defaultdict(list)
        for name, source in plan.range_source.items():
            if name not in plan.moves:
                groups[source].append(tensors[name].ravel())
        for source, members in groups.items():
            values = np.concatenate(members)
            self.extremes[source].append((values.min(), values.max()))
            self._magnitudes[source].append(np.abs(self._rng.choice(values, _VALUES_PER_HISTOGRAM)))

    def _patches(self, layer: Layer, tensor: Array) -> Array:
        """Return the layer's inputs at a sample of positions, as (group, position, input)."""
        if layer.node.op_type == "Conv":
            attributes = attributes_of(layer.node)
            top, left, bottom, right = attributes.get("pads", (0, 0, 0, 0))
            down, across = attributes.get("dilations", (1, 1))
            height, width = layer.weight.shape[2:]
            padded = np.pad(tensor, ((0, 0), (0, 0), (top, bottom), (left, right)))
            span = ((height - 1) * down + 1, (width - 1) * across + 1)
            windows = sliding_window_view(padded, span, axis=(2, 3))[..., ::down, ::across]
            places = windows.transpose(0, 2, 3, 1, 4, 5)
        else:
            places = tensor.reshape(1, 1, -1, tensor.shape[-1])
        chosen = self._rng.permutation(np.prod(places.shape[:3]))[:_MOST_PATCHES]
        rows = places[np.unravel_index(chosen, places.shape[:3])].reshape(
            len(chosen), layer.groups, -1
        )
        return np.dstack([rows, np.ones(rows.shape[:2], np.float32)]).swapaxes(0, 1).copy()
