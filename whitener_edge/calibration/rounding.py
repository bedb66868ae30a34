"""Rounding weights so that the layer's output, not each weight, changes least (as in GPTQ)."""

from dataclasses import dataclass

import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.calibration.layers import Layer
from whitener_edge.runtime.graph_builder import LARGEST_WEIGHT


@dataclass(frozen=True)
class RoundedWeights:
    integers: Array
    scales: Array  # one for each output channel
    bias: Array


def round_weights(layer: Layer, moments: Array) -> RoundedWeights:
    """Round one input's weights at a time, and let the rest and the bias make up the error."""
    weights = layer.weight.reshape(len(layer.weight), -1).astype(np.float64)
    largest = np.abs(weights).max(axis=1)
    # The floor keeps a silent channel's bias within 32 bits.
    scales = np.maximum(largest, 1e-3 * largest.max() + 1e-12) / LARGEST_WEIGHT
    pending = np.column_stack([weights, layer.bias])

    damping = 1e-4 * np.diag(moments)[:-1].mean() + 1e-9
    inverse = np.linalg.inv(moments + damping * np.eye(len(moments)))
    spread = np.linalg.cholesky((inverse + inverse.T) / 2).T
    integers = np.empty(weights.shape, np.int8)
    for column in range(weights.shape[1]):
        nearest = np.rint(pending[:, column] / scales)
        integers[:, column] = np.clip(nearest, -LARGEST_WEIGHT, LARGEST_WEIGHT)
        error = pending[:, column] - integers[:, column] * scales
        pending[:, column:] -= np.outer(error / spread[column, column], spread[column, column:])
    return RoundedWeights(
        integers.reshape(layer.weight.shape),
        scales.astype(np.float32),
        pending[:, -1].astype(np.float32),
    )
