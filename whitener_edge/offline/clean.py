"""Cleaning a video, a picture or a folder of pictures: every frame, and only the noise."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import av

from whitener_edge.errors import ArgumentError, FrameError, MediaError
from whitener_edge.offline.workers import map_ahead
from whitener_edge.runtime import picture_files
from whitener_edge.runtime.video_reader import VideoReader
from whitener_edge.runtime.video_writer import VideoWriter, check_video_name
from whitener_edge.sdk.denoiser import Denoiser
from whitener_edge.staging import refuse_same_file, staged

Report = Callable[[float | None, int], None]  # the share done if known, and the frames done
_PICTURES_AT_ONCE = 3


@dataclass
class Outcome:
    frames: int = 0
    skipped: int = 0  # entries of a folder that are not pictures
    problems: list[str] = field(default_factory=list)  # what is missing from the output


def clean(
    source: Path, target: Path, denoiser: Denoiser, overwrite: bool, report: Report
) -> Outcome:
    refuse_same_file(source, target)
    if target.exists() and target.is_dir() != source.is_dir() and source.exists():
        raise ArgumentError(
            f"{target} must be a {'folder' if source.is_dir() else 'file'}, as {source} is"
        )
    if source.is_dir():
        pictures = picture_files.list_pictures(source)
        skipped = len(list(source.iterdir())) - len(pictures)
        with staged(target, overwrite) as folder:
            outcome = _clean_folder(pictures, folder, denoiser, report)
        outcome.skipped = skipped
        return outcome
    if picture_files.is_picture(source):
        if not picture_files.is_picture(target):
            raise ArgumentError(
                f"cannot write a picture to {target}: name it .png, .jpg, .bmp or .tif"
            )
        with staged(target, overwrite) as file:
            return Outcome(_clean_picture(source, file, denoiser))
    with closing(VideoReader(source)) as reader:
        check_video_name(target)
        with staged(target, overwrite) as file:
            return _clean_video(reader, file, denoiser, report)


def _clean_picture(source: Path, target: Path, denoiser: Denoiser) -> int:
    pages = picture_files.read_pages(source)
    for colours in map(picture_files.without_alpha, pages):
        try:
            denoiser(colours, out=colours)
        except FrameError as error:
            raise FrameError(f"{source}: {error}") from error
    picture_files.write_pages(target, pages)
    return len(pages)


def _clean_folder(
    pictures: list[Path], folder: Path, denoiser: Denoiser, report: Report
) -> Outcome:
    def attempt(picture: Path) -> int | str:
        try:
            return _clean_picture(picture, folder / picture.name, denoiser)
        except (MediaError, FrameError) as error:
            return str(error)

    folder.mkdir()
    outcome = Outcome()
    with closing(map_ahead(attempt, pictures, _PICTURES_AT_ONCE)) as results:
        for done, result in enumerate(results, 1):
            if isinstance(result, str):
                outcome.problems.append(result)
            else:
                outcome.frames += result
            report(done / len(pictures), outcome.frames)
    if not outcome.frames:
        raise MediaError(outcome.problems[0])
    return outcome


def _clean_video(reader: VideoReader, target: Path, denoiser: Denoiser, report: Report) -> Outcome:
    outcome, stream = Outcome(), denoiser.stream()
    with closing(VideoWriter(target, reader.format, reader.size, reader.tick)) as writer:
        outcome.problems += _carry_over_the_rest(reader, writer)
        # Denoising has a thread of its own, so that it overlaps decoding and encoding.
        cleaned = map_ahead(lambda frame: frame._replace(pixels=stream(frame.pixels)), reader, 1)
        with closing(cleaned):
            for frame in cleaned:
                writer.write(frame)
                outcome.frames += 1
                report(reader.share_at(frame.time), outcome.frames)
    if reader.damage:
        outcome.problems.append(reader.damage)
    return outcome


def _carry_over_the_rest(reader: VideoReader, writer: VideoWriter) -> list[str]:
    """Copy metadata, sound and subtitles as they are. Returns what the output cannot hold."""
    writer.container.metadata.update(reader.container.metadata)
    copies, problems = {}, []
    for stream in reader.container.streams:
        if stream is reader.stream or stream.type not in ("audio", "subtitle", "video"):
            continue
        try:
            copies[stream.index] = writer.container.add_stream_from_template(stream, opaque=True)
        except ValueError as error:
            problems.append(f"{stream.type} stream {stream.index} is left out: {error}")
        else:
            copies[stream.index].metadata.update(stream.metadata)

    def copy(packet: av.Packet) -> None:  # type: ignore[type-arg]
        if packet.stream.index in copies:
            packet.stream = copies[packet.stream.index]
            writer.copy(packet)

    reader.on_other_packet = copy
    return problems
