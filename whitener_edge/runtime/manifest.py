"""The contents of a bundle's `model.json`."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, JsonValue, NonNegativeInt, PositiveInt, model_validator

FORMAT_VERSION = 1
HIGHER_IS_BETTER = ("dB", "rho")  # units of gate checks

ModelKind = Literal["denoiser", "scorer", "temporal", "dip-start"]
Precision = Literal["fp32", "fp16", "int8"]
Target = Literal["cpu", "tensorrt"]
# No separators, so that a bundle cannot point outside its folder.
FileName = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]


class SizeRule(BaseModel, frozen=True):
    """The picture sizes that a core graph accepts. All three fields are in pixels."""

    block: PositiveInt  # the side of the squares that are packed into the last axis
    multiple: PositiveInt  # both sides are padded to a multiple of this
    reach: NonNegativeInt  # how far one input pixel can affect the output

    @model_validator(mode="after")
    def _holds_whole_blocks(self) -> "SizeRule":
        if self.multiple % self.block:
            raise ValueError("multiple must be a multiple of block")
        return self

    def has_grid_of(self, other: "SizeRule") -> bool:
        return (self.block, self.multiple) == (other.block, other.multiple)


class GraphEntry(BaseModel, frozen=True):
    file: FileName
    precision: Precision
    targets: tuple[Target, ...]
    self_check_psnr: float = 40  # the lowest PSNR that a backend may reach with this graph


class GateRow(BaseModel, frozen=True):
    """One measurement of a graph against FP32."""

    graph: str
    check: str
    value: float
    limit: float
    unit: str
    passed: bool

    @classmethod
    def of(cls, graph: str, check: str, value: float, limit: float, unit: str) -> "GateRow":
        passed = bool(value >= limit if unit in HIGHER_IS_BETTER else value <= limit)
        value = round(value, 4 if unit == "rho" else 2)
        return cls(graph=graph, check=check, value=value, limit=limit, unit=unit, passed=passed)


class Manifest(BaseModel, frozen=True):
    format_version: int = FORMAT_VERSION
    kind: ModelKind
    architecture: str
    # "each" accepts any number of channels, and denoises each alone.
    channels: Literal["bgr", "each"]
    size_rule: SizeRule
    graphs: tuple[GraphEntry, ...]
    sha256: dict[FileName, str]
    training: dict[str, JsonValue]
    calibration: dict[str, JsonValue]
    gate: tuple[GateRow, ...] = ()
