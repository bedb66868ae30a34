"""Which files a `clean` takes, in what order, and what their outputs are called."""

import hashlib
import os
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Container, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import groupby
from pathlib import Path

from whitener_edge.arguments import check_choice
from whitener_edge.errors import ArgumentError, NotFoundError
from whitener_edge.media.file_kinds import FileKind, is_rare_picture, kind_by_name
from whitener_edge.media.listing import ListedFile, list_media
from whitener_edge.media.pictures import formats as picture_formats
from whitener_edge.media.video import encoding as video_encoding
from whitener_edge.offline.cleaning.originals import is_cleaned
from whitener_edge.offline.cleaning.spans import spans_with
from whitener_edge.offline.cleaning.writers.names import OUTPUT_FORMATS, output_of

SERIES = "\0"  # separates a study's folder from its series. No file name contains it.


@dataclass(frozen=True, slots=True)
class Task:
    name: str  # within the input's folder
    output: str
    kind: FileKind
    size: int
    stamp: int  # changes with the file
    series: str = ""  # identifies a DICOM file's patient and series, if stills are grouped
    number: int = 0  # in its sequence, if the job has sequences
    past: int = 0  # for a still: a checksum of the earlier stills that it uses

    @property
    def key(self) -> str:
        """Identifies the work on this file. It changes if the file or its output name changes."""
        facts = os.fsencode(f"{self.name}\0{self.output}\0{self.stamp}")
        return hashlib.sha256(facts).hexdigest()[:24]


@dataclass
class CleaningPlan:
    root: Path  # the folder that holds the inputs
    is_folder: bool
    tasks: list[Task] = field(default_factory=list)
    has_sequences: bool = False  # the stills of each study are the frames of one video
    skipped: list[str] = field(default_factory=list)
    already_cleaned: list[str] = field(default_factory=list)  # earlier outputs, which are left out
    problems: list[str] = field(default_factory=list)

    def without_root(self, message: str) -> str:
        """Name files as they are within the input. A whole path may name a user."""
        for root in (self.root.absolute(), self.root):
            message = re.sub(r"(?<!\S)" + re.escape(f"{root}{os.sep}"), "", message)
        return message


def plan_for(
    source: Path, target: Path, output_format: str | None, known: Container[tuple[str, int]] = ()
) -> CleaningPlan:
    """`known` holds the name and stamp of inputs that an earlier run has taken as originals."""
    if output_format is not None:
        check_choice("format", output_format, OUTPUT_FORMATS)
    if source.exists() and target.exists() and target.is_dir() != source.is_dir():
        raise ArgumentError(
            f"{target} must be a {'folder' if source.is_dir() else 'file'}, like {source}"
        )
    if source.is_dir() and kind_by_name(target) == "video" and not target.exists():
        raise ArgumentError(
            f"the output of a folder is a folder, but {target} is named like a video"
        )
    listing = list_media(source)
    root = listing.root
    plan = CleaningPlan(root, listing.is_folder, skipped=listing.skipped, problems=listing.problems)
    if not plan.is_folder:
        plan.tasks = [_single_task(source, listing.files[0], target, output_format)]
        return plan
    folders = {name.casefold() for name in listing.folders}
    for _, files in groupby(listing.files, lambda file: os.path.dirname(file.name)):
        tasks = [
            _task(file, output_of(file.name, root / file.name, file.kind, output_format))
            for file in files
        ]
        plan.tasks += _with_distinct_outputs(tasks, folders)
    _leave_out_earlier_outputs(plan, target, known)
    return plan


def _single_task(source: Path, file: ListedFile, target: Path, output_format: str | None) -> Task:
    wanted = kind_by_name(target)
    if wanted == "video" and is_rare_picture(source):
        file = file._replace(kind="video")  # FFmpeg reads these too
    if file.kind == "video":
        video_encoding.check_video_name(target)
    elif file.kind == "picture":
        picture_formats.check_picture_name(target)
    elif wanted not in (None, file.kind):
        raise ArgumentError(f"{source} is DICOM, so its output must be named .dcm")
    if output_format and not target.suffix.lower().startswith(f".{output_format}"):
        raise ArgumentError(f"--format is {output_format}, but the output is named {target.name}")
    return _task(file, target.name)


def group_stills(plan: CleaningPlan, as_sequences: bool) -> None:
    """Sort each folder's stills into studies. That reads the header of every DICOM file."""
    plan.has_sequences = as_sequences
    studies: dict[str, list[Task]] = defaultdict(list)
    for task in plan.tasks:
        if task.kind == "dicom":
            from whitener_edge.media.dicom.header import series_of

            task = replace(task, series=series_of(plan.root / task.name))
        studies[study_of(task, task.kind != "video")].append(task)
    plan.tasks = [
        task
        for study in studies.values()
        for task in (_in_sequence(study) if as_sequences else study)
    ]


def study_of(task: Task, is_still: bool) -> str:
    """A study is a file of many frames, or one folder's stills of one DICOM series or of none."""
    series = task.series and SERIES + task.series
    return f"{os.path.dirname(task.name)}/{series}" if is_still else task.name


def _leave_out_earlier_outputs(
    plan: CleaningPlan, target: Path, known: Container[tuple[str, int]]
) -> None:
    """Skip files that `clean` made, unless the folder holds nothing else."""
    real_target = target.resolve()
    is_around_target = target.exists() and not plan.root.resolve().is_relative_to(real_target)

    @cache
    def is_in_target(folder: str) -> bool:
        return is_around_target and (plan.root / folder).resolve().is_relative_to(real_target)

    originals: list[Task] = []
    earlier: list[Task] = []
    for task in plan.tasks:
        path, was_cleaned = plan.root / task.name, False
        with suppress(OSError):  # an unreadable file is reported later, when it is cleaned
            was_cleaned = (task.name, task.stamp) not in known and is_cleaned(path)
        if not is_in_target(os.path.dirname(task.name)):
            (earlier if was_cleaned else originals).append(task)
        elif not was_cleaned:
            raise ArgumentError(
                f"{target} is part of the input, and holds the original {path}; name another output"
            )
    plan.tasks = originals or earlier
    plan.already_cleaned = [task.name for task in earlier] if originals else []
    if not plan.tasks:
        raise NotFoundError(f"{plan.root} holds only the output {target}")


def _in_sequence(tasks: list[Task]) -> Iterator[Task]:
    checksums: dict[int, int] = {}  # of the files so far in each span
    for number, task in enumerate(tasks):
        spans = spans_with(number)
        yield replace(task, number=number, past=checksums.get(spans[0], 0))
        checksums = {span: zlib.crc32(task.key.encode(), checksums.get(span, 0)) for span in spans}


def _task(file: ListedFile, output: str) -> Task:
    status = file.status
    stamp = hash((status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return Task(file.name, output, file.kind, status.st_size, stamp)


def _with_distinct_outputs(tasks: list[Task], folders: set[str]) -> list[Task]:
    """Avoid clashes: a.jpg beside a.png becomes a.jpg.png. Many disks ignore letter case."""
    renamed = [place for place, task in enumerate(tasks) if task.output != task.name]
    if not renamed:
        return tasks
    uses = Counter(task.output.casefold() for task in tasks)
    for place in renamed:
        task = tasks[place]
        if uses[task.output.casefold()] > 1 or task.output.casefold() in folders:
            output = task.name + (suffix := Path(task.output).suffix)
            while uses[output.casefold()] or output.casefold() in folders:
                output += suffix
            uses[output.casefold()] = 1
            tasks[place] = replace(task, output=output)
    return tasks
