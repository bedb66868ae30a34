"""What the layers of an FP32 graph see on example frames."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view

from whitener_edge.arrays import Array
from whitener_edge.calibration.layers import Layer, Plan, attributes_of
from whitener_edge.runtime.backends.onnx_runtime import open_session
from whitener_edge.runtime.graph_builder import CORE_INPUT


class Statistics:
    def __init__(self, plan: Plan, examples: Iterable[Array]) -> None:
        """Run the graph on `examples`, which are values for its input."""
        self._plan = plan
        self._extremes: dict[str, list[tuple[float, float]]] = defaultdict(list)
        # For each layer, the sum of v v' over its input patches v, with a 1 appended for the bias.
        self.moments: dict[str, Array] = {}

        watched = [name for name in plan.range_source if name != CORE_INPUT]
        tapped = onnx.ModelProto()
        tapped.CopyFrom(plan.core)
        tapped.graph.output.extend(onnx.ValueInfoProto(name=name) for name in watched)
        session = open_session(tapped)
        for example in examples:
            tensors = dict(zip(watched, session.run(watched, {CORE_INPUT: example}), strict=True))
            for name, tensor in tensors.items():
                self._extremes[name].append((tensor.min(), tensor.max()))
            for name, layer in plan.layers.items():
                patches = _patches(layer, tensors[layer.input])
                self.moments[name] = self.moments.get(name, 0) + (patches.T @ patches).astype(
                    np.float64
                )

    def ranges(self, percentiles: Mapping[str, float]) -> dict[str, tuple[float, float]]:
        """For each 8-bit tensor, a range that holds all values of that share of the examples."""
        ranges = dict(self._plan.bounds)
        for name, percentile in percentiles.items():
            lows, highs = np.transpose(self._extremes[name])
            low, high = np.percentile(lows, 100 - percentile), np.percentile(highs, percentile)
            ranges[name] = (min(float(low), 0.0), max(float(high), 1e-6))
        return {name: ranges[source] for name, source in self._plan.range_source.items()}


def _patches(layer: Layer, tensor: Array) -> Array:
    """One row for each place where the layer applies its weights."""
    if layer.node.op_type == "Conv":
        top, left, bottom, right = attributes_of(layer.node).get("pads", (0, 0, 0, 0))
        padded = np.pad(tensor[0], ((0, 0), (top, bottom), (left, right)))
        windows = sliding_window_view(padded, layer.weight.shape[2:], axis=(1, 2))
        # Neighbouring patches say nearly the same.
        tensor = windows[:, ::2, ::2].transpose(1, 2, 0, 3, 4)
    rows = tensor.reshape(-1, layer.weight[0].size)
    return np.hstack([rows, np.ones((len(rows), 1), np.float32)])
