"""From a torch network to an FP32 core graph: the one step of export that needs torch."""

import logging
import warnings

import onnx
import torch

from whitener_edge.networks.edge import BLOCK_VALUES, EdgeDenoiser
from whitener_edge.runtime.graph_builder import CORE_INPUT, CORE_OUTPUT, OPSET, GraphBuilder


def trace(network: EdgeDenoiser) -> onnx.ModelProto:
    """Return a graph that takes pictures of any size that the network's size rule allows."""
    step = network.size_multiple // network.block
    sides = {axis: step * torch.export.Dim(name, min=2) for axis, name in ((1, "h"), (2, "w"))}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the exporter warns of its own deprecated insides
        program = torch.onnx.export(
            network,
            (torch.zeros(1, 4 * step, 6 * step, BLOCK_VALUES),),
            input_names=[CORE_INPUT],
            output_names=[CORE_OUTPUT],
            dynamic_shapes=(sides,),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    return _without_metadata(program.model_proto.graph)  # type: ignore[union-attr]


def _without_metadata(traced: onnx.GraphProto) -> onnx.ModelProto:
    """The exporter notes stack traces in the graph, with the paths of the machine that ran it."""
    for part in (*traced.node, *traced.initializer, *traced.input, *traced.output):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    graph = GraphBuilder("fp32", traced.initializer)
    graph.nodes += traced.node
    return graph.model(traced.input, traced.output)
