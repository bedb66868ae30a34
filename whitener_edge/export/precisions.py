"""From an FP32 core graph to the FP16 and INT8 graphs that pass a gate, for any kind of network."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import onnx
from pydantic import JsonValue

from whitener_edge.arrays import Array
from whitener_edge.calibration.gates.base import Gate
from whitener_edge.calibration.precision.half import (
    in_half,
    too_large_for_half,
    with_rounding_spelt_out,
)
from whitener_edge.calibration.precision.quantise import Calibration
from whitener_edge.runtime.manifest import GateRow, GraphEntry, Precision, Target

OnStatus = Callable[[float | None, str], None]  # the share done if known, and what is being done
GRAPH_FILES = {"fp32.onnx", "fp16.onnx", "int8-cpu.onnx", "int8-tensorrt.onnx"}
_ANY_TARGET: tuple[Target, ...] = ("cpu", "tensorrt")


@dataclass
class GraphSet:
    graphs: dict[GraphEntry, onnx.ModelProto]
    rows: list[GateRow] = field(default_factory=list)
    provenance: dict[str, JsonValue] = field(default_factory=dict)

    @property
    def has_layers_in_float(self) -> bool:
        floats = self.provenance.get("layers_in_float")
        return isinstance(floats, dict) and any(floats.values())


def graphs_at_each_precision(
    core: onnx.ModelProto,
    lowest: Precision,
    examples: Sequence[Array],
    extremes: Sequence[Array],
    gate: Gate[Any],
    report: OnStatus,
    float_layers: int = 0,
) -> GraphSet:
    """`examples` set the INT8 ranges. `extremes` only show which tensors would overflow in FP16."""
    done = GraphSet({GraphEntry(file="fp32.onnx", precision="fp32", targets=_ANY_TARGET): core})

    def add(
        name: str,
        precision: Precision,
        target: Target,
        tries: Iterable[tuple[onnx.ModelProto, list[str]]],
    ) -> list[str]:
        """Keep the first that passes, or else the last. Returns its layers in float."""
        for graph, floats in tries:
            in_float = f" with {len(floats)} layers in float" if floats else ""
            report(None, f"checking {name}{in_float}")
            rows = gate(name, with_rounding_spelt_out(graph), target)
            if all(row.passed for row in rows):
                break
        targets = (target,) if precision == "int8" else _ANY_TARGET
        done.graphs[GraphEntry(file=f"{name}.onnx", precision=precision, targets=targets)] = graph
        done.rows += rows
        return floats

    if lowest == "fp32":
        return done
    too_large = too_large_for_half(core, [*extremes, *examples[:16]])
    add("fp16", "fp16", "tensorrt", [(in_half(core, too_large), [])])
    if lowest == "int8":
        report(0, "calibrating")
        calibration = Calibration(
            core, examples, too_large, lambda share: report(share, "calibrating"), float_layers
        )
        done.provenance = {
            "examples": len(examples),
            "psnr_by_method": {way: round(db, 2) for way, db in calibration.psnr_by_method.items()},
            "tensors_by_method": dict(calibration.tensors_by_method),
            "layers_in_float": {
                f"int8-{each}": [*add(f"int8-{each}", "int8", each, calibration.graphs(each))]
                for each in _ANY_TARGET
            },
        }
    return done
