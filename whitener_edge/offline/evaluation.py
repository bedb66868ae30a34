"""Scoring a denoiser against clean references."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from whitener_edge import media
from whitener_edge.arrays import Array
from whitener_edge.errors import (
    ArgumentError,
    FrameError,
    FrameTypeError,
    MediaError,
    NotFoundError,
)
from whitener_edge.frames.value_range import StreamRange, range_of, white_holding
from whitener_edge.media.base import MediaFile
from whitener_edge.media.listing import list_media
from whitener_edge.media.pictures import files as picture_files
from whitener_edge.metrics import psnr, ssim
from whitener_edge.sdk.denoiser import Denoiser


@dataclass(frozen=True)
class Comparison:
    name: str
    psnr: float
    ssim: float
    noisy_psnr: float
    noisy_ssim: float


def evaluate(noisy: Path, clean: Path, denoiser: Denoiser) -> Iterator[Comparison]:
    """Comparison each frame of two folders with matching names, two pictures or two videos."""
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
    for pair in _matching_files(noisy, clean) if noisy.is_dir() else [(noisy, clean)]:
        with media.open(pair[0]) as given, media.open(pair[1]) as wanted:
            yield from _compare(*pair, given, wanted, stream, denoiser.bit_depth)


def _of_stills(denoiser: Denoiser) -> Callable[[Array], Array]:
    """Return one stream that is reset when the bit depth changes, as for another camera."""
    stream, last_white = denoiser.stream(), 0

    def denoised(picture: Array) -> Array:
        nonlocal last_white
        white = white_holding(range_of(picture).span)
        if white != last_white or not denoiser.info.temporal:
            stream.reset()
        last_white = white
        return stream(picture)

    return denoised


def _matching_files(noisy: Path, clean: Path) -> list[tuple[Path, Path]]:
    """Pair the pictures and DICOM files of two folders by name. Subfolders are left out."""
    names, references = (
        [file.name for file in list_media(folder, recursive=False).files if file.kind != "video"]
        for folder in (noisy, clean)
    )
    if not names:
        raise NotFoundError(f"{noisy} holds no PNG, JPEG or other picture")
    if missing := sorted(set(names).difference(references)):
        raise NotFoundError(
            f"{clean} has no {missing[0]}; each noisy picture needs a clean one of the same name"
        )
    return [(noisy / name, clean / name) for name in names]


def _compare(
    noisy: Path,
    clean: Path,
    noisy_file: MediaFile,
    clean_file: MediaFile,
    stream: Callable[[Array], Array],
    bit_depth: int | None,
) -> Iterator[Comparison]:
    pairs = itertools.zip_longest(noisy_file.whole_frames(), clean_file.whole_frames())
    for number, (given, wanted) in enumerate(pairs):
        if given is None or wanted is None:
            shorter, longer = (noisy, clean) if given is None else (clean, noisy)
            raise MediaError(f"{shorter} ends after {number} frames, but {longer} has more")
        frame, reference = given.pixels, wanted.pixels
        if (frame.shape, frame.dtype) != (reference.shape, reference.dtype):
            raise FrameError(
                f"{noisy} is {frame.dtype} {frame.shape}, "
                f"but {clean} is {reference.dtype} {reference.shape}"
            )
        if given.is_rescaled or wanted.is_rescaled:
            raise FrameTypeError(f"{noisy} or {clean} is not uint8 or uint16; convert it")
        white = StreamRange(bit_depth).white_for(reference, wanted.bits)
        scores = (
            metric(picture, reference, white)
            for picture in (stream(frame), frame)
            for metric in (psnr, ssim)
        )
        single = number == 0 and (noisy_file.is_still or picture_files.is_picture(noisy))
        yield Comparison(noisy.name if single else f"{noisy.name}#{number}", *scores)
