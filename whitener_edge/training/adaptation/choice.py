"""Choosing the network for the bundle: the adapted one, a blend with the start, or the start."""

import copy
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from whitener_edge.export.command import GateError
from whitener_edge.export.precisions import GraphSet
from whitener_edge.networks.edge import EdgeDenoiser
from whitener_edge.training.adaptation.check import Verdict

# Banding in INT8 depends on small changes of the weights, and layers in float are slow. A network
# slightly nearer the start keeps almost all of the gain.
_SHARES = (1.0, 0.95, 0.9, 0.85, 0.8)


class AdaptationChoice(NamedTuple):
    tried: EdgeDenoiser  # the network that the verdict is about
    verdict: Verdict
    graphs: GraphSet  # of `tried` if that is a gain, or else of the start


def choose(
    start: EdgeDenoiser,
    tuned: EdgeDenoiser,
    judge: Callable[[EdgeDenoiser], Verdict],
    gate: Callable[[EdgeDenoiser], GraphSet],
) -> AdaptationChoice:
    verdict = judge(tuned)
    if not verdict.is_cleaner:
        return AdaptationChoice(tuned, verdict, gate(start))
    slower = []
    for share in _SHARES:
        network = _between(start, tuned, share)
        if (own := verdict if share == 1 else judge(network)).is_gain:
            with suppress(GateError):
                choice = AdaptationChoice(network, own, gate(network))
                if not choice.graphs.has_layers_in_float:
                    return choice
                slower.append(choice)
    if slower:
        return slower[0]
    # If the adapted network was a gain, this raises the gate's error about it.
    return AdaptationChoice(tuned, verdict, gate(tuned if verdict.is_gain else start))


def _between(start: EdgeDenoiser, tuned: EdgeDenoiser, share: float) -> EdgeDenoiser:
    network = copy.deepcopy(tuned)
    for parameter, first in zip(network.parameters(), start.parameters(), strict=True):
        parameter.data.lerp_(first.data, 1 - share)
    return network
