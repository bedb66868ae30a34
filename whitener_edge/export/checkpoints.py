"""Reading a checkpoint of one of our networks, without running anything in it."""

import json
import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from pydantic import JsonValue
from safetensors import safe_open
from torch import Tensor

from whitener_edge.errors import BundleError
from whitener_edge.networks.catalogue import Network, network_with
from whitener_edge.runtime.bundle import GRAPH_TENSORS, SELF_CHECK_TENSOR

# What DataParallel, torch.compile, Lightning and `train` put before a weight's name.
_WRAPPERS = re.compile(r"^((module|_orig_mod|model|network)[./])+")
_NESTS = ("state_dict", "model_state_dict", "model", "network")


def read_checkpoint(path: Path) -> tuple[Network, dict[str, JsonValue]]:
    """Return the network, and what the file says about its training."""
    try:
        stored, progress = _read(path)
    except OSError:
        raise
    except Exception as error:  # a damaged pickle can raise anything
        raise BundleError(
            f"{path} cannot be loaded: it is damaged, is in the format of torch 1.5, or holds more "
            "than weights, and loading a model never runs its code; "
            "save the network's state_dict() with torch.save"
        ) from error
    while isinstance(stored, Mapping) and (nests := [key for key in _NESTS if key in stored]):
        stored = stored[nests[0]]
    weights = {
        _WRAPPERS.sub("", str(name)): tensor.float()
        for name, tensor in (stored.items() if isinstance(stored, Mapping) else ())
        if isinstance(tensor, Tensor)
        and not str(name).startswith(("optimiser/", GRAPH_TENSORS, SELF_CHECK_TENSOR))
    }
    training = {str(key): progress[key] for key in ("job", "steps") if key in progress}
    try:
        return network_with(weights), training
    except BundleError as error:
        raise BundleError(f"{path}: {error}") from error


def _read(path: Path) -> tuple[Any, dict[str, JsonValue]]:
    with path.open("rb") as file:
        # A safetensors file starts with a length and then JSON. The file name is not reliable.
        if file.read(9)[8:] != b"{":
            file.seek(0)
            with warnings.catch_warnings():
                # Torch warns about a pickle protocol just before it rejects it.
                warnings.simplefilter("ignore")
                return torch.load(file, "cpu", weights_only=True), {}
    with safe_open(path, "pt") as stored:
        names = stored.keys()
        progress = json.loads((stored.metadata() or {}).get("progress", "{}"))
        return {name: stored.get_tensor(name) for name in names}, progress
