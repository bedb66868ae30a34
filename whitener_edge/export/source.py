"""A model as export sees it, whether it came from a bundle, a checkpoint or a module."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import onnx
from pydantic import JsonValue

from whitener_edge.arrays import Array
from whitener_edge.runtime.bundle import Bundle
from whitener_edge.runtime.manifest import ModelKind, SizeRule


@dataclass(frozen=True)
class ExportedModel:
    core: onnx.ModelProto  # in FP32
    architecture: str
    size_rule: SizeRule
    weights: Mapping[str, Array]  # for the torch backend
    training: dict[str, JsonValue]
    channels: Literal["bgr", "each"] = "bgr"
    kind: ModelKind = "denoiser"

    @classmethod
    def of(cls, bundle: Bundle) -> "ExportedModel":
        stated, core = bundle.manifest, bundle.core("fp32", "cpu")
        network = (stated.architecture, stated.size_rule, bundle.weights())
        return cls(core, *network, stated.training, stated.channels, stated.kind)
