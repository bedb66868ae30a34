"""What `verify` returns."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from whitener_edge.arrays import Array, to_uint8
from whitener_edge.offline.verification.painting import PATCH


@dataclass(frozen=True)
class Check:
    """One measurement against its limit."""

    side: str  # "erased" or "invented"
    name: str
    value: float
    limit: float
    unit: str
    is_minimum: bool  # the value must be at least the limit, and not at most

    @property
    def passed(self) -> bool:
        return self.value >= self.limit if self.is_minimum else self.value <= self.limit


@dataclass(frozen=True)
class ChartCell:
    """One kind of painted finding. Shares are in percent."""

    shape: str
    colour: str
    size: int
    depth: int
    painted: int  # how many times
    height_above_noise: float  # in standard deviations
    contrast_kept: float
    tint: (
        float  # the largest change of red or blue against green, beyond what was painted, in levels
    )
    detected_before: float
    detected_after: float
    detected_after_blur: float


@dataclass(frozen=True)
class Case:
    """Small crops of one place, to look at."""

    title: str
    caption: str
    pictures: dict[str, Array]  # uint8, by their labels

    @classmethod
    def around(
        cls, row: int, column: int, title: str, caption: str, tissue: Array, **pictures: Array
    ) -> "Case":
        """`pictures` are in levels of 255. Only `tissue` is shown: text may name a patient."""
        top, left = np.clip(np.subtract((row, column), PATCH // 2), 0, len(tissue) - PATCH)
        window = np.s_[top : top + PATCH, left : left + PATCH]
        crops = {
            label: to_uint8(picture[window] * tissue[window][..., None] / 255)
            for label, picture in pictures.items()
        }
        return cls(title, caption, crops)


@dataclass(frozen=True)
class ModelResult:
    """One model, on single frames or as a stream."""

    model: str
    mode: str  # "single frames" or "stream"
    checks: list[Check]
    chart: list[ChartCell]
    cases: list[Case] = field(repr=False)

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)


@dataclass(frozen=True)
class Verification:
    frames: int  # that were judged
    noise: dict[str, str]  # as measured, in words
    blur_sigma: float  # of the Gaussian blur that the models are compared with
    results: list[ModelResult]

    @property
    def passed(self) -> bool:
        return all(result.passed for result in self.results)

    def as_dict(self) -> dict[str, Any]:
        """Everything but the pictures, ready for `json.dumps`."""
        results = [
            {
                "model": result.model,
                "mode": result.mode,
                "passed": result.passed,
                "checks": [asdict(check) | {"passed": check.passed} for check in result.checks],
                "chart": list(map(asdict, result.chart)),
            }
            for result in self.results
        ]
        facts = {"frames": self.frames, "noise": self.noise, "blur_sigma": self.blur_sigma}
        return {"passed": self.passed, **facts, "results": results}
