"""The arguments that choose and set up a model. Every public class and command shares them."""

from dataclasses import dataclass, replace
from typing import Self

from whitener_edge.arguments import (
    AnyPath,
    check_choice,
    checked_count,
    checked_number,
    checked_path,
    is_flag,
)
from whitener_edge.runtime.backends import backends_named
from whitener_edge.runtime.bundle import Bundle, located

Temporal = bool | AnyPath
_MOST_WEIGHTS_OF_FAST = 400_000  # `best` has over a million


@dataclass(frozen=True)
class ModelOptions:
    """Checked arguments of `Denoiser`, which documents them. Make them with `checked`."""

    model: str
    backend: str
    precision: str
    strength: float
    channels: str
    bit_depth: int | None
    temporal: bool | str
    threads: int | None

    @classmethod
    def checked(
        cls,
        model: AnyPath,
        backend: str = "auto",
        precision: str = "auto",
        strength: float = 1.0,
        channels: str = "bgr",
        bit_depth: int | None = None,
        temporal: Temporal = False,
        threads: int | None = None,
    ) -> Self:
        backends_named(backend)
        check_choice("precision", precision, ("auto", "int8", "fp16", "fp32"))
        check_choice("channels", channels, ("bgr", "rgb"))
        rule = "True, False or the name or folder of a temporal model"
        return cls(
            checked_path("the model", model), backend, precision, checked_strength(strength),
            channels, checked_bit_depth(bit_depth),
            bool(temporal) if is_flag(temporal) else checked_path("temporal", temporal, rule),
            checked_count("threads", threads, 1),
        )  # fmt: skip

    def with_absolute_paths(self) -> Self:
        """Return options that mean the same in a process with another working folder."""
        temporal = located(self.temporal) if isinstance(self.temporal, str) else self.temporal
        return replace(self, model=located(self.model), temporal=temporal)

    def temporal_bundle(self, denoiser: Bundle | None = None) -> Bundle | None:
        """Give the `denoiser` if it has been read already."""
        name = self.temporal
        if name is True:
            name = _shipped_temporal_for(denoiser or Bundle(self.model, "denoiser"))
        return Bundle(name, "temporal") if name else None


def _shipped_temporal_for(denoiser: Bundle) -> str:
    """Beside a slow denoiser, the larger merge adds only a small share to the time."""
    weights = sum(each.size for each in denoiser.weights().values())
    is_quick = denoiser.manifest.architecture == "edge" and weights <= _MOST_WEIGHTS_OF_FAST
    return "temporal" if is_quick else "temporal-large"


def checked_strength(strength: float) -> float:
    return checked_number("strength", strength, 0, 1)


def checked_bit_depth(bit_depth: int | None) -> int | None:
    return checked_count("the bit depth", bit_depth, 8, 16)
