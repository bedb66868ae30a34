"""The limits that a model must meet. `docs/verify.md` gives the reason for each."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from whitener_edge.calibration.spots import COLOURED, KINDS
from whitener_edge.errors import VerificationError
from whitener_edge.offline.verification.known_truth import Invented
from whitener_edge.offline.verification.painting import DEPTHS, NEUTRAL
from whitener_edge.offline.verification.results import ChartCell, Check
from whitener_edge.offline.verification.spot_counts import SpotCount

# A clear spot has at least this size, depth and height above the noise.
CLEAR_SIZE, CLEAR_DEPTH, CLEAR_HEIGHT = 5, 30, 9
_LEAST_KEPT, _MOST_KEPT = 50, 125  # percent
_DETECTION_POINTS_LOST = 10
_TINT_LEVELS, _SHIFT_LEVELS = 2.5, 2
_SPOTS_PER_MEGAPIXEL = 15
_SHARE_OF_BLURS_COLOURED_SPOTS = 0.02
_GHOST_PERCENT = 10

_at_least = partial(Check, is_minimum=True)
_at_most = partial(Check, is_minimum=False)


def clear_spots(chart: Sequence[ChartCell]) -> list[ChartCell]:
    """Raise if there are none, since a model could then pass whatever it erases."""
    clear = [
        cell
        for cell in chart
        if cell.shape == "spot"
        and cell.size >= CLEAR_SIZE
        and cell.depth >= CLEAR_DEPTH
        and cell.height_above_noise >= CLEAR_HEIGHT
    ]
    if not any(cell.size <= 2 * CLEAR_SIZE for cell in clear):
        raise VerificationError(
            "the footage is too noisy to judge: no small painted spot stands out from its noise"
        )
    return clear


def checks_of_erasing(chart: Sequence[ChartCell]) -> Iterator[Check]:
    kept = min(cell.contrast_kept for cell in clear_spots(chart))
    yield _at_least("erased", "contrast kept by clear spots", kept, _LEAST_KEPT, "%")
    spots = [cell for cell in chart if cell.shape == "spot"]
    by_depth = ([cell for cell in spots if cell.depth == depth] for depth in DEPTHS)
    lost = max(
        np.mean([cell.detected_after_blur - cell.detected_after for cell in cells])
        for cells in by_depth
        if cells
    )
    name = "detection lost against a blur"
    yield _at_most("erased", name, _rounded(lost), _DETECTION_POINTS_LOST, "points")


def checks_of_inventing(
    chart: Sequence[ChartCell], specks: SpotCount, ours: Invented, blurs: Invented
) -> Iterator[Check]:
    check = partial(_at_most, "invented")
    for kind in KINDS:
        # A blur leaves much coloured noise, and almost no false brightness.
        share = _SHARE_OF_BLURS_COLOURED_SPOTS if kind in COLOURED else 1
        limit = _SPOTS_PER_MEGAPIXEL + share * blurs.false_spots.per_megapixel(kind)
        count = ours.false_spots.per_megapixel(kind)
        yield check(f"false {kind} spots", _rounded(count), _rounded(limit), "per megapixel")
    count = _rounded(specks.per_megapixel(*KINDS))
    yield check("strengthened specks", count, _SPOTS_PER_MEGAPIXEL, "per megapixel")
    most = max(cell.contrast_kept for cell in chart if cell.depth >= CLEAR_DEPTH)
    yield check("most contrast of a painted finding", most, _MOST_KEPT, "%")
    tint = max(cell.tint for cell in chart if cell.colour in NEUTRAL and cell.depth <= CLEAR_DEPTH)
    yield check("tint of grey findings", tint, _TINT_LEVELS, "levels")
    yield check("colour shift", _rounded(ours.colour_shift), _SHIFT_LEVELS, "levels")


def check_of_ghosts(percent_left: float) -> Check:
    return _at_most("invented", "ghost of a spot", _rounded(percent_left), _GHOST_PERCENT, "%")


def _rounded(value: float | np.floating) -> float:
    return round(float(value), 1) + 0.0  # adding zero turns -0.0 into 0.0
