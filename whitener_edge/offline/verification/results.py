"""What `verify` returns."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from whitener_edge.arrays import Array, to_uint8
from whitener_edge.offline.verification.painting import PATCH


@dataclass(frozen=True)
class Check:
    """One measurement against its limit.

    Attributes:
        side: "erased" or "invented".
        name, value, limit, unit: what was measured, and its limit.
        is_minimum: the value must be at least the limit. Otherwise it must be at most the limit.
    """

    side: str
    name: str
    value: float
    limit: float
    unit: str
    is_minimum: bool

    @property
    def passed(self) -> bool:
        """Whether the value meets the limit."""
        return self.value >= self.limit if self.is_minimum else self.value <= self.limit


@dataclass(frozen=True)
class ChartCell:
    """The results for one kind of painted finding.

    Attributes:
        shape, colour, size, depth: the finding. Its size is in pixels, and its depth in levels.
        painted: how many times it was painted.
        height_above_noise: its height in standard deviations of the noise.
        contrast_kept: the percent of its contrast that is in the result.
        tint: the largest extra change of red or blue against green, in levels.
        detected_before, detected_after, detected_after_blur: the percent that a detector finds in
            the input, in the result, and after the reference blur.
    """

    shape: str
    colour: str
    size: int
    depth: int
    painted: int
    height_above_noise: float
    contrast_kept: float
    tint: float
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
    """The results for one model, on single frames or as a stream.

    Attributes:
        model: the model's name and precision.
        mode: "single frames" or "stream".
        checks: each measurement against its limit.
        chart: the contrast-detail chart, with a cell for each kind of finding.
        cases: crops of the worst cases, for the report.
    """

    model: str
    mode: str
    checks: list[Check]
    chart: list[ChartCell]
    cases: list[Case] = field(repr=False)

    @property
    def passed(self) -> bool:
        """Whether every check passed."""
        return all(check.passed for check in self.checks)


@dataclass(frozen=True)
class Verification:
    """The result of `verify`.

    Attributes:
        frames: how many frames were judged.
        noise: the measured noise, in words.
        blur_sigma: the sigma of the Gaussian blur that the models are compared with.
        results: one for each model and mode.
    """

    frames: int
    noise: dict[str, str]
    blur_sigma: float
    results: list[ModelResult]

    @property
    def passed(self) -> bool:
        """Whether every model passed every check."""
        return all(result.passed for result in self.results)

    def as_dict(self) -> dict[str, Any]:
        """Return everything but the pictures, ready for `json.dumps`."""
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
