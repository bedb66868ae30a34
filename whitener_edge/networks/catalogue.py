"""Which network a set of stored weights belongs to."""

from collections.abc import Mapping
from typing import get_args

from torch import Tensor

from whitener_edge.errors import BundleError, first_line
from whitener_edge.networks.conditioning import conditioned, unconditioned
from whitener_edge.networks.edge import EdgeDenoiser
from whitener_edge.networks.iqa import MobileNetIqa
from whitener_edge.networks.temporal import TemporalTrust
from whitener_edge.networks.whitenner import Shape, WhiteNNer

Network = EdgeDenoiser | WhiteNNer | MobileNetIqa | TemporalTrust
ARCHITECTURES = tuple(each.architecture for each in get_args(Network))
_TELLING_OF_LARGE = "encode8.2.weight"
_TELLING_OF_WHITENNER = {
    f"{layer}.weight" for layer in ("encoder.0.0", "encoder.0.2", "signal_latent.0", "draw")
}


def network_with(weights: Mapping[str, Tensor]) -> Network:
    """The network that has exactly these weights, in their plain form or as training holds them."""
    if weights.keys() >= _TELLING_OF_WHITENNER:
        whitenner = WhiteNNer(Shape.of(weights))
        _load(whitenner, weights)
        return whitenner.eval()
    if "emphasis" in weights:
        scorer = MobileNetIqa() if "stem.norm.bias" in weights else MobileNetIqa().folded()
        _load(scorer, weights)
        return scorer.folded()
    if "shares.0.weight" in weights:
        trust = TemporalTrust()
        _load(trust, weights)
        return trust.eval()
    large = _TELLING_OF_LARGE in weights
    plain, in_training = EdgeDenoiser(large), conditioned(EdgeDenoiser(large))
    for network in (plain, in_training):
        if network.state_dict().keys() == weights.keys():
            _load(network, weights)
            return plain.eval() if network is plain else unconditioned(network)
    raise BundleError(
        "these are not the weights of a whitener-edge network; for a network of your own, "
        "pass the module to whitener_edge.export.export in Python"
    )


def _load(network: Network, weights: Mapping[str, Tensor]) -> None:
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        cause = first_line(str(error).partition("\n")[2].strip())
        raise BundleError(
            f"the weights do not fit the {network.architecture} network: {cause}"
        ) from error
