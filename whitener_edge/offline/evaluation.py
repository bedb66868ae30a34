"""Scoring a denoiser against clean references."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from whitener_edge.arrays import Array
from whitener_edge.errors import ArgumentError, FrameError, MediaError, NotFoundError
from whitener_edge.frames.checks import check_frame
from whitener_edge.frames.value_range import range_of, white_for, white_of
from whitener_edge.media.pictures import files as picture_files
from whitener_edge.media.video.reader import VideoReader
from whitener_edge.metrics import psnr, ssim
from whitener_edge.offline.cleaning.plan import natural_order
from whitener_edge.sdk.denoiser import Denoiser


@dataclass(frozen=True)
class Score:
    name: str
    psnr: float
    ssim: float
    noisy_psnr: float
    noisy_ssim: float


def evaluate(noisy: Path, clean: Path, denoiser: Denoiser) -> Iterator[Score]:
    """Score each frame of two folders with matching names, two pictures or two videos."""
    for path in (noisy, clean):
        if not path.exists():
            raise NotFoundError(f"{path} does not exist")
    if noisy.is_dir() != clean.is_dir():
        raise ArgumentError(f"{noisy} and {clean} must be two folders, or two files")
    stream = (
        _of_stills(denoiser)
        if picture_files.is_picture(noisy) or noisy.is_dir()
        else denoiser.stream()
    )
    for pair in _matching_pictures(noisy, clean) if noisy.is_dir() else [(noisy, clean)]:
        yield from _evaluate_files(*pair, stream, denoiser.bit_depth)


def _of_stills(denoiser: Denoiser) -> Callable[[Array], Array]:
    """One stream, which starts afresh at a picture of another depth: that is of another camera."""
    stream, last_white = denoiser.stream(), 0

    def denoised(picture: Array) -> Array:
        nonlocal last_white
        white = white_for(range_of(picture).span)
        if white != last_white or not denoiser.info.temporal:
            stream.reset()
        last_white = white
        return stream(picture)

    return denoised


def _matching_pictures(noisy: Path, clean: Path) -> list[tuple[Path, Path]]:
    names, references = (
        {path.name for path in picture_files.list_pictures(folder)} for folder in (noisy, clean)
    )
    if missing := sorted(names - references):
        raise NotFoundError(
            f"{clean} has no {missing[0]}; each noisy picture needs a clean one of its name"
        )
    return [(noisy / name, clean / name) for name in sorted(names, key=natural_order)]


def _frames(path: Path) -> Iterator[tuple[Array, int | None]]:
    """Each frame, with its bit depth if the file states one."""
    if picture_files.is_picture(path):
        for page in picture_files.read_frames(path):
            yield page, None
        return
    with closing(VideoReader(path)) as reader:
        for frame in reader:
            yield frame.pixels, reader.format.stated_bits
        reader.check_whole()


def _evaluate_files(
    noisy: Path, clean: Path, stream: Callable[[Array], Array], bit_depth: int | None
) -> Iterator[Score]:
    for number, (given, wanted) in enumerate(itertools.zip_longest(_frames(noisy), _frames(clean))):
        if given is None or wanted is None:
            shorter, longer = (noisy, clean) if given is None else (clean, noisy)
            raise MediaError(f"{shorter} ends after {number} frames, and {longer} goes on")
        (frame, _), (reference, stated_bits) = given, wanted
        check_frame(frame)
        if (frame.shape, frame.dtype) != (reference.shape, reference.dtype):
            raise FrameError(
                f"{noisy} is {frame.dtype} {frame.shape}, "
                f"but {clean} is {reference.dtype} {reference.shape}"
            )
        bits = frame.itemsize > 1 and (bit_depth or stated_bits)
        white = (1 << bits) - 1 if bits else white_of(reference)
        scores = (
            metric(picture, reference, white)
            for picture in (stream(frame), frame)
            for metric in (psnr, ssim)
        )
        single = number == 0 and picture_files.is_picture(noisy)
        yield Score(noisy.name if single else f"{noisy.name}#{number}", *scores)
