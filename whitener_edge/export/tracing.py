"""From a torch network to an FP32 core graph: the one step of export that needs torch."""

import io
import logging
import warnings
from contextlib import redirect_stderr
from typing import Any, Literal

import onnx
import torch
from pydantic import JsonValue
from torch import nn

from whitener_edge.errors import ExportError, first_line
from whitener_edge.export.folding import with_constants_folded
from whitener_edge.export.kinds import MODEL_KINDS
from whitener_edge.export.source import ExportedModel
from whitener_edge.export.user_modules import UserModule
from whitener_edge.frames.blocks import COLOURS
from whitener_edge.networks.catalogue import Network, network_with
from whitener_edge.networks.temporal import TemporalNetwork
from whitener_edge.runtime.graphs.builder import CORE_INPUT, OPSET, GraphBuilder
from whitener_edge.runtime.manifest import ModelKind, SizeRule

_TRACED_SIDE = 64


def traced(network: nn.Module, training: dict[str, JsonValue], rgb: bool = False) -> ExportedModel:
    """`rgb` says that a user's own module expects RGB."""
    if not isinstance(network, Network):
        module = UserModule(network, rgb)
        core = trace(module, module.size_rule, module.grey)
        return ExportedModel(
            core, "custom", module.size_rule, {}, training, "each" if module.grey else "bgr"
        )
    plain = network_with(network.state_dict())
    rule = SizeRule(block=plain.block, multiple=plain.size_multiple, reach=plain.reach)
    weights = {name: tensor.contiguous().numpy() for name, tensor in plain.state_dict().items()}
    core = trace(plain, rule, plain.grey, plain.kind)
    if plain.kind == "temporal":  # it computes its first layer's weights
        core = with_constants_folded(core)
    channels: Literal["bgr", "each"] = "each" if plain.grey else "bgr"
    return ExportedModel(core, plain.architecture, rule, weights, training, channels, plain.kind)


def trace(
    network: nn.Module, rule: SizeRule, any_channels: bool = False, kind: ModelKind = "denoiser"
) -> onnx.ModelProto:
    """Unless the kind has a fixed size, the graph takes any size that the size rule allows."""
    output = MODEL_KINDS[kind].output
    if MODEL_KINDS[kind].has_fixed_size:
        return _exported(network, torch.zeros(1, rule.multiple, rule.multiple, COLOURS), output, {})
    step = rule.multiple // rule.block
    sides = [step * (max(2, _TRACED_SIDE // rule.multiple) + more) for more in (0, 2)]
    free = dict.fromkeys((1, 2, 3) if any_channels else (1, 2), torch.export.Dim.DYNAMIC)
    values = network.values if isinstance(network, TemporalNetwork) else rule.block**2 * COLOURS
    return _exported(network, torch.zeros(1, *sides, values), output, free)


def _exported(
    network: nn.Module, example: torch.Tensor, output: str, free_axes: dict[int, Any]
) -> onnx.ModelProto:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        # The exporter warns about its own deprecated internals, and prints the graph when it fails.
        with warnings.catch_warnings(), redirect_stderr(io.StringIO()):
            warnings.simplefilter("ignore")
            program = torch.onnx.export(
                network,
                (example,),
                input_names=[CORE_INPUT],
                output_names=[output],
                dynamic_shapes=(free_axes,),
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = first_line(error.__cause__ or error)
        raise ExportError(f"torch cannot export the module to ONNX: {cause}") from error
    return _without_metadata(program.model_proto.graph)  # type: ignore[union-attr]


def _without_metadata(traced: onnx.GraphProto) -> onnx.ModelProto:
    """Remove the exporter's stack traces, which contain paths of the machine that ran it."""
    if any(attribute.HasField("g") for node in traced.node for attribute in node.attribute):
        raise ExportError("the module branches or loops on its input, which export cannot follow")
    for part in (*traced.node, *traced.initializer, *traced.input, *traced.output):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    graph = GraphBuilder("fp32", traced.initializer)
    graph.nodes += traced.node
    return graph.model(traced.input, traced.output)
