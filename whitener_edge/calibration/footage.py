"""Choosing a few varied frames from footage of any length, with limited memory."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path

import cv2
import numpy as np

from whitener_edge import media
from whitener_edge.arrays import Array, middle_of
from whitener_edge.errors import ExportError, NotFoundError
from whitener_edge.frames.checks import check_frame
from whitener_edge.frames.differences import is_repeat, rms_difference
from whitener_edge.frames.value_range import range_of, white_holding
from whitener_edge.media.base import NoPictureError
from whitener_edge.media.file_kinds import kind_of
from whitener_edge.media.pictures import files as picture_files

FEWEST_FRAMES = 4
_FRAMES_KEPT = 40
_MOST_FRAMES_READ = 1000
_RUN_OF_FRAMES = 60
_LARGEST_KEPT = (1088, 1920)
_CELL = 8  # pixels; a flat frame has no cell that stands out from its noise
_SAMPLED_SIDE = 96


@dataclass(frozen=True)
class Footage:
    for_calibration: list[Array]
    held_out: list[Array]  # for the gate
    frames_read: int
    blank: Array  # a frame of the footage's own size and type


def read_footage(path: Path, fewest: int = FEWEST_FRAMES) -> Footage:
    """`path` is a video, a picture or DICOM file with several frames, or a folder of such files."""
    return read_files(footage_files(path), str(path), fewest, most_bytes=0)


def footage_files(path: Path) -> list[Path]:
    if not path.exists():
        raise NotFoundError(f"{path} does not exist")
    files = sorted(filter(_is_footage, path.rglob("*"))) if path.is_dir() else [path]
    if not files:
        raise NotFoundError(f"{path} holds no picture or video")
    return files


def read_files(files: list[Path], name: str, fewest: int, most_bytes: int) -> Footage:
    files = files[:: -(-len(files) // _MOST_FRAMES_READ)]
    videos = sum(not picture_files.is_picture(file) for file in files)
    each = max(_FRAMES_KEPT, _MOST_FRAMES_READ // max(videos, 1))
    frames = (frame for file in files for frame in _sample(file, each))
    return choose_frames(frames, name, fewest, most_bytes)


def repeated_share(path: Path) -> float:
    """Return the share of the first frames that repeat the previous one. Flat ones do not count."""
    frames = (frame for file in footage_files(path) for frame in _sample(file, sys.maxsize))
    candidates = map(_Candidate, islice(frames, _MOST_FRAMES_READ))
    first = islice((each for each in candidates if not each.is_flat), _RUN_OF_FRAMES)
    repeats = [later.repeats(earlier) for earlier, later in pairwise(first)]
    return sum(repeats) / (len(repeats) + 1)


def choose_frames(
    frames: Iterable[Array], name: str, fewest: int = FEWEST_FRAMES, most_bytes: int = 0
) -> Footage:
    """Leave out flat frames and repeats, and keep the most varied of the rest.

    While there are more than 40 and they exceed `most_bytes`, one of the two most similar is
    dropped.
    """
    kept: list[_Candidate] = []
    previous: list[_Candidate] = []
    count = flat = 0
    for frame in frames:
        check_frame(frame)
        count, blank = count + 1, np.broadcast_to(frame.dtype.type(0), frame.shape)
        candidate = _Candidate(frame)
        if candidate.is_flat:
            flat += 1
        elif not any(map(candidate.repeats, [*previous, *kept])):
            previous = [candidate]
            kept.append(candidate)
            while len(kept) > _FRAMES_KEPT and sum(each.size for each in kept) > most_bytes:
                del kept[_most_redundant(kept)]
    if len(kept) < fewest:
        raise ExportError(
            f"{fewest} or more distinct frames that are not flat are needed, and {name} has "
            f"{len(kept)}: of {count} frames, {flat} are flat and "
            f"{count - flat - len(kept)} are repeats"
        )
    ordered = [each.frame for each in sorted(kept, key=lambda each: float(each.sample.mean()))]
    # The darkest and the brightest go to calibration.
    held = range(1, len(ordered) - 1, 4)
    rest = [frame for place, frame in enumerate(ordered) if place not in held]
    return Footage(rest, [ordered[place] for place in held], count, blank)


def is_flat(frame: Array) -> bool:
    """Return whether the frame shows only noise, as when the lens is covered."""
    return bool(_Candidate(frame).is_flat)


def _is_footage(path: Path) -> bool:
    return not path.name.startswith(".") and kind_of(path) is not None


def _sample(path: Path, most: int) -> Iterator[Array]:
    """Yield every page of a picture, or about `most` frames of any other file."""
    with suppress(NoPictureError), media.open(path) as file:
        for (frame,) in file.excerpts(sys.maxsize if picture_files.is_picture(path) else most, 1):
            yield frame.pixels


class _Candidate:
    """A frame, and statistics of its appearance in levels of 255."""

    def __init__(self, frame: Array) -> None:
        middle = middle_of(np.atleast_3d(frame), *_LARGEST_KEPT)
        self.frame = middle.astype(frame.dtype.type, order="C")
        height, width, _ = self.frame.shape
        values = range_of(self.frame).nominal()
        pixels = self.frame if frame.itemsize == 1 else values.above_black(self.frame)
        level = np.float32(255 / values.span)

        step = max(1, min(height, width) // _SAMPLED_SIDE)
        self.sample = pixels[::step, ::step] * level
        beside = pixels[::step, 1::step] * level
        self.size = self.frame.nbytes + self.sample.nbytes
        self.grain = rms_difference(self.sample[:, : beside.shape[1]], beside)

        rows, columns = max(1, height // _CELL), max(1, width // _CELL)
        whole = pixels[: rows * _CELL, : columns * _CELL]
        cells = np.atleast_3d(
            cv2.resize(whole, (columns, rows), interpolation=cv2.INTER_AREA) * level
        )
        contrast = float(np.ptp(cells.reshape(rows * columns, -1), axis=0).max())
        cell_noise = float(np.abs(np.diff(cells, axis=1)).mean()) if columns > 1 else 0.0
        # Noise alone spreads the cells over about 8 times their mean step.
        spread = self.sample.std((0, 1)).max() * values.span / white_holding(values.white)
        faint = contrast <= 2 + 10 * cell_noise and spread < 10
        # A very dark scene has equally low contrast, but its shading survives blurring and noise
        # does not.
        shading = cv2.blur(cells, (5, 5)).std((0, 1)).max()
        self.is_flat = faint and shading <= 0.1 + cell_noise / 3

        shades = np.percentile(self.sample, (5, 50, 95))
        highlights = np.mean(self.sample > 245) ** 0.25
        colour = np.resize(self.sample.mean((0, 1)), 3)
        layout = cv2.resize(cells.mean(2), (4, 4), interpolation=cv2.INTER_AREA).ravel()
        self.look = np.hstack(
            [
                np.log(np.add([*shades, *colour], 4)),
                np.log(layout + 4) / 2,
                4 * highlights,
                np.log1p(self.grain),
            ]
        )

    def repeats(self, other: "_Candidate") -> bool:
        # Comparing the statistics first rules out most pairs quickly.
        looks_alike = np.abs(self.look[:6] - other.look[:6]).max() <= 0.25
        return bool(looks_alike) and is_repeat(self.sample, other.sample, self.grain)


def _most_redundant(candidates: list[_Candidate]) -> int:
    """Find the two most similar frames, and return the index of the one nearer the average."""
    looks = np.array([candidate.look for candidate in candidates])
    sizes = np.square(looks).sum(1)
    distances = sizes[:, None] + sizes - 2 * looks @ looks.T
    np.fill_diagonal(distances, np.inf)
    pair = np.unravel_index(distances.argmin(), distances.shape)
    return int(min(pair, key=lambda place: float(np.linalg.norm(looks[place] - looks.mean(0)))))
