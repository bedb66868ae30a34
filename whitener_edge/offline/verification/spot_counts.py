"""Counting the spots that a model should not have made, and keeping the worst to look at."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from whitener_edge.arrays import Array
from whitener_edge.calibration.spots import Spot
from whitener_edge.offline.verification.results import Case

_MOST_CASES = 6


@dataclass(frozen=True)
class SpotCount:
    kinds: Counter[str] = field(default_factory=Counter)
    pixels: int = 0
    worst: list[tuple[float, Case]] = field(default_factory=list)  # by the levels gained

    def __add__(self, other: "SpotCount") -> "SpotCount":
        worst = sorted(self.worst + other.worst, key=lambda each: -each[0])[:_MOST_CASES]
        return SpotCount(self.kinds + other.kinds, self.pixels + other.pixels, worst)

    def per_megapixel(self, *kinds: str) -> float:
        return 1e6 * sum(self.kinds[kind] for kind in kinds) / self.pixels


def count_spots(
    spots: Iterable[Spot], title: str, name: str, tissue: Array, pictures: dict[str, Array]
) -> SpotCount:
    """Only the spots on `tissue` count."""
    counted = [spot for spot in spots if tissue[spot.row, spot.column]]
    worst = []
    for spot in sorted(counted, key=lambda spot: -spot.gain)[:2]:
        caption = f"{spot.kind}, {spot.height:.1f} levels in place of {spot.reference:.1f}; {name}"
        case = Case.around(spot.row, spot.column, title, caption, tissue, **pictures)
        worst.append((spot.gain, case))
    return SpotCount(Counter(spot.kind for spot in counted), int(tissue.sum()), worst)
