"""Computing at export what a graph would compute from constants alone."""

import onnx

from whitener_edge.runtime.backends.onnx_runtime import open_session
from whitener_edge.runtime.graphs.builder import GraphBuilder, constants_of
from whitener_edge.runtime.graphs.rewriting import QUANTISING, with_tensors_fixed


def with_constants_folded(model: onnx.ModelProto) -> onnx.ModelProto:
    """Store the tensors that the graph computes from constants alone.

    TensorRT needs a convolution's weights to be stored, or to come straight from DequantizeLinear.
    Only a layer with stored weights can be quantised.
    """
    graph, known = GraphBuilder("", model.graph.initializer), {"", *constants_of(model)}
    for node in model.graph.node:
        if (
            node.op_type not in QUANTISING
            and len(node.output) == 1
            and known.issuperset(node.input)
        ):
            graph.nodes.append(node)
            known.add(node.output[0])
    if not (names := [node.output[0] for node in graph.nodes]):
        return model
    session = open_session(graph.model([], [onnx.ValueInfoProto(name=name) for name in names]))
    return with_tensors_fixed(model, dict(zip(names, session.run(names, {}), strict=True)))
