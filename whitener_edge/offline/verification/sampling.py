"""A few short excerpts from footage of any length, and the noise that is measured in them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from whitener_edge import media
from whitener_edge.arrays import Array, middle_of, to_float
from whitener_edge.calibration.footage import is_flat
from whitener_edge.errors import TrainingError, VerificationError
from whitener_edge.frames.checks import check_frame
from whitener_edge.frames.fields import fields_of
from whitener_edge.media.base import NoPictureError, StoredFrame
from whitener_edge.media.listing import ListedFile, Listing, list_media
from whitener_edge.noise.device import DeviceNoise
from whitener_edge.noise.measuring import liveliest_window, measure
from whitener_edge.noise.noisy_frames import all_grey, at_one_range, with_colours
from whitener_edge.noise.regions import live_pixels

EXCERPT_FRAMES = 4
SMALLEST_SIDE = 128
_MOST_EXCERPTS = 36
_LARGEST_PART, _LARGEST_WINDOW = (640, 800), 384
_FEWEST_PIXELS = 200 * 200  # of tissue, in all the excerpts together
_DARKEST = 16 / 255  # footage whose brightest tissue is darker than this is black
_FRINGE = np.ones((13, 13), np.uint8)


class Excerpt(NamedTuple):
    name: str
    frames: list[Array]  # square, (H, W, C), and using their type's range. The last one is judged.
    tissue: Array  # where the last frame is not near a border, an overlay or its own edge
    gain: float  # of the noise


@dataclass(frozen=True)
class FootageSample:
    excerpts: list[Excerpt]
    noise: DeviceNoise
    files: list[Path]

    @property
    def is_grey(self) -> bool:
        """Also if it is stored in colour."""
        return bool(self.noise.deviation.shape[1] == 1)


def sample_footage(footage: Path) -> FootageSample:
    """Raise `VerificationError` if the footage is too small, too dark or too flat to judge."""
    listing = list_media(footage)
    read = list(_excerpts_of(listing))
    usable = [(name, frames) for name, frames in read if not is_flat(frames[-1])]
    if not usable:
        raise VerificationError(f"{footage} is black or flat, so no model can be judged on it")
    scaled = iter(at_one_range([frame for _, frames in usable for frame in frames]))
    runs = [[next(scaled) for _ in frames] for _, frames in usable]
    grey = all_grey([run[-1] for run in runs])
    runs = runs if grey else [[with_colours(frame, grey) for frame in run] for run in runs]
    judged = [with_colours(run[-1], grey) for run in runs]
    live = live_pixels(judged)
    try:
        noise = measure(judged, live)
    except TrainingError as error:
        raise VerificationError(f"{footage} cannot be judged: {error}") from error

    excerpts = []
    for number, ((name, _), run, where) in enumerate(zip(usable, runs, live, strict=True)):
        window = liveliest_window(where, number, min(_LARGEST_WINDOW, *where.shape))
        tissue = cv2.erode(
            where[window].astype(np.uint8),
            _FRINGE,
            borderType=cv2.BORDER_CONSTANT,
            borderValue=(0,),
        ).astype(bool)
        gain = float(noise.gains[number] * noise.unevenness**0.5)
        excerpt = Excerpt(name, [frame[window].copy() for frame in run], tissue, gain)
        if tissue.mean() > 0.1 and _brightest(excerpt) >= _DARKEST:
            excerpts.append(excerpt)
    pixels = sum(int(each.tissue.sum()) for each in excerpts)
    if pixels < _FEWEST_PIXELS:
        raise VerificationError(
            f"{footage} is too small or too dark to judge: it shows {pixels:,} pixels of lit "
            f"tissue, and {_FEWEST_PIXELS:,} are needed"
        )
    return FootageSample(excerpts, noise, [listing.root / file.name for file in listing.files])


def _brightest(excerpt: Excerpt) -> float:
    smooth = np.atleast_3d(cv2.blur(to_float(excerpt.frames[-1]), (5, 5)))
    return float(np.percentile(smooth[excerpt.tissue].max(1), 99))


def _excerpts_of(listing: Listing) -> Iterator[tuple[str, list[Array]]]:
    """The frames before a still are the stills before it in its folder."""
    files = listing.files
    places = np.linspace(0, len(files) - 1, min(len(files), _MOST_EXCERPTS)).round().astype(int)
    for place in places.tolist():
        file = files[place]
        runs = _runs_of(listing, file, _MOST_EXCERPTS // len(places))
        for number, run in runs:
            height, width, _ = run[-1].shape
            if min(height, width) < SMALLEST_SIDE:
                raise VerificationError(
                    f"{listing.root / file.name} is too small to judge: its pictures are "
                    f"{width}x{height}, and each side needs {SMALLEST_SIDE} pixels"
                )
            if len(runs) == len(run) == 1:
                before = files[max(0, place - EXCERPT_FRAMES + 1) : place]
                run = [
                    frames[-1] for each in before for _, frames in _runs_of(listing, each, 1)
                ] + run
            last = run[-1]
            alike = [each for each in run if (each.shape, each.dtype) == (last.shape, last.dtype)]
            yield file.name + (f", excerpt {number}" if len(runs) > 1 else ""), alike


def _part_of(frame: StoredFrame) -> Array:
    """The middle of the frame. Of interlaced video it is one field, as a model would get it."""
    check_frame(frame.pixels)
    field = frame.pixels[fields_of(frame.pixels, frame.field_axis)[0]]
    return np.atleast_3d(middle_of(field, *_LARGEST_PART)).astype(field.dtype.type, order="C")


def _runs_of(listing: Listing, file: ListedFile, count: int) -> list[tuple[int, list[Array]]]:
    try:
        with media.open(listing.root / file.name, file.kind) as opened:
            runs = islice(opened.excerpts(count, EXCERPT_FRAMES), count)
            return [(number, list(map(_part_of, run))) for number, run in enumerate(runs, 1)]
    except NoPictureError:
        if listing.is_folder:
            return []
        raise
