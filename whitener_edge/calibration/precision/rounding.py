"""Rounding weights so that the layer's output, not each weight, changes least (as in GPTQ)."""

from dataclasses import dataclass

import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.calibration.precision.layers import Layer


@dataclass(frozen=True)
class RoundedWeights:
    integers: Array
    scales: Array  # one for each output channel
    bias: Array


def half_scale(scale: Array | float) -> Array:
    """The nearest scale that is not zero and that FP16 holds exactly."""
    rounded: Array = np.clip(scale, 2.0**-24, 65504).astype(np.float16).astype(np.float32)
    return rounded


def round_weights(layer: Layer, moments: Array | None, largest_integer: int) -> RoundedWeights:
    """Round one input's weights at a time, and let the rest and the bias make up the error.

    Without `moments`, each weight goes to its nearest step.
    """
    by_group = (layer.groups, len(layer.weight) // layer.groups, -1)
    weights = layer.weight.reshape(by_group).astype(np.float64)
    largest = np.abs(weights).max(axis=2)
    # The floor keeps a silent channel's bias within 32 bits.
    scales = half_scale(np.maximum(largest, 1e-3 * largest.max()) / largest_integer)
    pending = np.dstack([weights, layer.bias.reshape(by_group)])

    def nearest(values: Array) -> Array:
        steps: Array = np.clip(
            np.rint(values / scales[..., None]), -largest_integer, largest_integer
        )
        return steps

    if moments is None:
        integers = nearest(weights)
    else:
        damping = 1e-4 * moments.diagonal(0, 1, 2)[:, :-1].mean(1) + 1e-9
        inverse = np.linalg.inv(moments + damping[:, None, None] * np.eye(moments.shape[1]))
        spread = np.linalg.cholesky((inverse + inverse.swapaxes(1, 2)) / 2).swapaxes(1, 2)
        integers = np.empty(weights.shape)
        for column in range(weights.shape[2]):
            here = np.s_[..., column : column + 1]
            integers[here] = nearest(pending[here])
            error = pending[here] - integers[here] * scales[..., None]
            shares = spread[:, None, column, column:]
            pending[..., column:] -= error * (shares / shares[..., :1])
    return RoundedWeights(
        integers.astype(np.int8).reshape(layer.weight.shape),
        scales.ravel(),
        pending[..., -1].astype(np.float32).ravel(),
    )
