"""Opening a model from the arguments that `Denoiser` and `QualityScorer` share."""

import os
from dataclasses import dataclass
from typing import cast, get_args

from whitener_edge.errors import ArgumentError
from whitener_edge.runtime.bundle import Bundle
from whitener_edge.runtime.manifest import Precision
from whitener_edge.runtime.runners import AnyRunner, kind_run_by
from whitener_edge.runtime.selection import choose


@dataclass(frozen=True)
class ModelInfo:
    """What is really in use, with every `auto` resolved."""

    model: str
    backend: str
    device: str
    precision: str

    def __str__(self) -> str:
        return f"{self.model} ({self.precision}, {self.backend} on {self.device})"


def load(
    runner_type: type[AnyRunner],
    model: str | os.PathLike[str],
    backend: str,
    precision: str,
    channels: str,
    bit_depth: int | None,
    threads: int | None,
) -> tuple[AnyRunner, ModelInfo]:
    if precision not in ("auto", *get_args(Precision)):
        raise ArgumentError(f"unknown precision {precision!r}; use auto, int8, fp16 or fp32")
    if channels not in ("bgr", "rgb"):
        raise ArgumentError(f"channels is {channels!r}; it must be 'bgr' or 'rgb'")
    if bit_depth not in (None, *range(8, 17)):
        raise ArgumentError(f"bit depth is {bit_depth!r}; it must be a whole number, 8 to 16")
    if threads is not None and threads < 1:
        raise ArgumentError(f"threads is {threads}; it must be 1 or more")
    bundle = Bundle(model, kind_run_by(runner_type))
    chosen = choose(
        bundle, backend, None if precision == "auto" else cast(Precision, precision), threads
    )
    engine = chosen.runner.backend
    info = ModelInfo(bundle.name, engine.name, engine.device, chosen.precision)
    return cast(AnyRunner, chosen.runner), info
