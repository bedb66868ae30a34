"""Trials on the user's own frames, as they are and with known findings painted in.

A finding is painted into the last frame of an excerpt only. That is the hardest case for a stream,
whose earlier frames all say that nothing is there.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from typing import NamedTuple

import cv2
import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.calibration.spots import strengthened_specks
from whitener_edge.offline.verification.painting import (
    PATCH,
    Finding,
    Place,
    all_findings,
    patch_places,
)
from whitener_edge.offline.verification.results import Case, ChartCell
from whitener_edge.offline.verification.sampling import Excerpt, FootageSample
from whitener_edge.offline.verification.spot_counts import SpotCount, count_spots
from whitener_edge.offline.verification.subject import Subject, as_frame, in_levels

FALSE_ALARMS = 0.01  # the share of unpainted patches in which the detector sees a finding
_PATCHES, _MOST_PAINTINGS = 3600, 400
_FEWEST_PAINTED = 8  # of one finding, for its cell in the chart
_MOST_CASES = 4


class Painting(NamedTuple):
    excerpt: int
    frame: Array
    places: list[Place]
    findings: list[Finding]


class Patches(NamedTuple):
    """Every patch of every painting, as (patch, row, column, channel) in levels of 255."""

    plain: Array
    painted: Array


class RealFrames:
    def __init__(
        self, sample: FootageSample, plain: Subject, blur: Subject, noise_patches: Array
    ) -> None:
        """`plain` shows a frame without denoising it."""
        self._excerpts, self._noise_patches = sample.excerpts, noise_patches
        self._paintings = list(_paintings(sample))
        self._patches_of: dict[Finding, list[int]] = defaultdict(list)
        painted = (finding for painting in self._paintings for finding in painting.findings)
        for number, finding in enumerate(painted):
            self._patches_of[finding].append(number)
        self._inputs = self.results_of(plain)
        self._given = self._patches(plain, self._inputs)
        self._detected_before = self._detected(self._given)
        self._detected_after_blur = self._detected(self._patches(blur, self.results_of(blur)))

    def results_of(self, subject: Subject) -> list[Array]:
        """Return the results for the frames with nothing painted in."""
        return [subject.last_of(excerpt.frames) for excerpt in self._excerpts]

    def strengthened(self, results: Sequence[Array], noise: dict[str, float]) -> SpotCount:
        count = SpotCount()
        for excerpt, given, result in zip(self._excerpts, self._inputs, results, strict=True):
            specks = strengthened_specks(result, given, noise)
            pictures = {"before": given, "after": result}
            count += count_spots(
                specks, "Strengthened speck", excerpt.name, excerpt.tissue, pictures
            )
        return count

    def chart(self, subject: Subject, results: Sequence[Array]) -> tuple[list[ChartCell], Patches]:
        patches, cells = self._patches(subject, results), []
        detected = self._detected(patches)
        for finding, numbers in sorted(self._patches_of.items()):
            if len(numbers) < _FEWEST_PAINTED:
                continue
            put_in, came_out = (_changes(each, numbers) for each in (self._given, patches))
            kept = float(np.vdot(came_out, put_in) / np.vdot(put_in, put_in))
            cover = finding.cover
            extra = np.einsum("nyxc,yx->c", came_out - kept * put_in, cover) / np.vdot(cover, cover)
            template = _template(finding, put_in.shape[3])
            noise = _responses(self._noise_patches, template).std() + 1e-3
            values = (
                _responses(put_in, template).mean() / noise,
                100 * kept,
                np.abs(extra - extra[len(extra) // 2]).max() / len(numbers),
                *(
                    each[finding]
                    for each in (self._detected_before, detected, self._detected_after_blur)
                ),
            )
            cells.append(ChartCell(*finding, len(numbers), *(round(float(v), 1) for v in values)))
        return cells, patches

    def most_faded(self, patches: Patches, cells: Sequence[ChartCell]) -> list[Case]:
        """The worst patch of each of the worst `cells`."""
        shown = [
            (self._excerpts[painting.excerpt], place)
            for painting in self._paintings
            for place in painting.places
        ]
        cases = []
        for cell in sorted(cells, key=lambda cell: cell.contrast_kept)[:_MOST_CASES]:
            finding = Finding(cell.shape, cell.colour, cell.size, cell.depth)
            numbers = self._patches_of[finding]
            put_in, came_out = (_changes(each, numbers) for each in (self._given, patches))
            shares = (came_out * put_in).sum((1, 2, 3)) / (put_in * put_in).sum((1, 2, 3))
            worst = numbers[shares.argmin()]
            excerpt, place = shown[worst]
            caption = f"a {finding} keeps {shares.min():.0%}; {excerpt.name}"
            pictures = {"before": self._given.painted[worst], "after": patches.painted[worst]}
            middle, tissue = PATCH // 2, excerpt.tissue[place]
            cases.append(Case.around(middle, middle, "Faded finding", caption, tissue, **pictures))
        return cases

    def _patches(self, subject: Subject, results: Sequence[Array]) -> Patches:
        plain, painted = [], []
        for painting in self._paintings:
            result = subject.last_of(
                [*self._excerpts[painting.excerpt].frames[:-1], painting.frame]
            )
            plain += [results[painting.excerpt][place] for place in painting.places]
            painted += [result[place] for place in painting.places]
        return Patches(np.array(plain), np.array(painted))

    def _detected(self, patches: Patches) -> dict[Finding, float]:
        """The percent of each finding that a matched filter detects, at `FALSE_ALARMS`."""
        thresholds, detected = {}, {}
        for finding, numbers in self._patches_of.items():
            template, kind = _template(finding, patches.plain.shape[3]), finding[:3]
            if kind not in thresholds:
                thresholds[kind] = np.quantile(
                    _responses(patches.plain, template), 1 - FALSE_ALARMS
                )
            found = _responses(patches.painted[numbers], template) > thresholds[kind]
            detected[finding] = 100 * float(found.mean())
        return detected


def _changes(patches: Patches, numbers: list[int]) -> Array:
    return np.asarray(patches.painted[numbers] - patches.plain[numbers])


def _template(finding: Finding, channels: int) -> Array:
    """The finding less its surroundings, so that the tissue's own brightness does not count."""
    around = cv2.GaussianBlur(finding.cover, (0, 0), 2 + finding.size / 3)
    shape = finding.cover - around * (finding.cover.sum() / around.sum())
    return np.asarray(shape[..., None] * finding.direction(channels))


def _responses(patches: Array, template: Array) -> Array:
    return np.asarray(patches.reshape(len(patches), -1) @ template.ravel())


def _paintings(sample: FootageSample) -> Iterator[Painting]:
    """Each patch gets the finding that has been painted least often, of those that fit there."""
    rng, findings = np.random.default_rng(0), all_findings(sample.is_grey)
    painted: Counter[Finding] = Counter()
    for number, excerpt in islice(cycle(enumerate(sample.excerpts)), _MOST_PAINTINGS):
        if painted.total() >= _PATCHES:
            return
        yield _painted(rng, number, excerpt, findings, painted)


def _painted(
    rng: np.random.Generator,
    number: int,
    excerpt: Excerpt,
    findings: list[Finding],
    painted: Counter[Finding],
) -> Painting:
    picture, places, chosen = in_levels(excerpt.frames[-1]), [], []
    for place in patch_places(rng, excerpt.tissue):
        shuffled = [findings[each] for each in rng.permutation(len(findings))]
        patch = picture[place]
        fitting = (each for each in sorted(shuffled, key=painted.__getitem__) if each.fits(patch))
        if finding := next(fitting, None):
            patch += finding.change(picture.shape[2])
            painted[finding] += 1
            places.append(place)
            chosen.append(finding)
    return Painting(number, as_frame(picture, excerpt.frames[-1].dtype), places, chosen)
