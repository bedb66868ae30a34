"""The table of networks, which finds the one that a set of stored weights belongs to."""

from collections.abc import Callable, Mapping

from torch import Tensor

from whitener_edge.errors import BundleError, first_line
from whitener_edge.networks.conditioning import edge_with
from whitener_edge.networks.edge import EdgeDenoiser
from whitener_edge.networks.iqa import MobileNetIqa, scorer_with
from whitener_edge.networks.temporal import TemporalNetwork, temporal_with
from whitener_edge.networks.whitenner import WhiteNNer, whitenner_with

Network = EdgeDenoiser | WhiteNNer | MobileNetIqa | TemporalNetwork

# By architecture: a function that loads weights for inference, or returns None if they are not its.
ARCHITECTURES: dict[str, Callable[[Mapping[str, Tensor]], Network | None]] = {
    WhiteNNer.architecture: whitenner_with,
    MobileNetIqa.architecture: scorer_with,
    TemporalNetwork.architecture: temporal_with,
    EdgeDenoiser.architecture: edge_with,
}


def network_with(weights: Mapping[str, Tensor]) -> Network:
    for architecture, load in ARCHITECTURES.items():
        try:
            if network := load(weights):
                return network
        except RuntimeError as error:
            cause = first_line(str(error).partition("\n")[2].strip())
            raise BundleError(
                f"the weights do not fit the {architecture} network: {cause}"
            ) from error
    raise BundleError(
        "these are not the weights of a whitener-edge network; for a network of your own, "
        "pass the module to whitener_edge.export.export in Python"
    )
