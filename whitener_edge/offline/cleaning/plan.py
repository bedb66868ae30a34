"""Which files a `clean` takes, in what order, and what their outputs are called."""

import hashlib
import os
import re
import stat
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path

from whitener_edge.arguments import check_choice
from whitener_edge.errors import (
    ArgumentError,
    MediaError,
    NotFoundError,
    NotInstalledError,
    WhitenerError,
    reading,
)
from whitener_edge.media.file_kinds import (
    FORMATS,
    Kind,
    is_rare_picture,
    kind_by_name,
    kind_of,
    output_of,
)
from whitener_edge.media.pictures import formats as picture_formats
from whitener_edge.media.video import encoding as video_encoding
from whitener_edge.offline.cleaning.originals import is_cleaned
from whitener_edge.offline.cleaning.spans import spans_with

SERIES = "\0"  # in the name of a study, before its series. No file name holds it.


@dataclass(frozen=True, slots=True)
class Task:
    name: str  # within the input's folder
    output: str
    kind: Kind
    size: int
    stamp: int  # changes with the file
    place: float = 0  # among the files of its folder, from 0 to 1
    series: str = ""  # of a DICOM file, if the job groups its stills. It tells patients apart too.
    number: int = 0  # in its sequence, if the job has sequences
    past: int = 0  # changes with the files that it draws on, if it is a still

    @property
    def key(self) -> str:
        """Names the work on this file as it is now."""
        facts = os.fsencode(f"{self.name}\0{self.output}\0{self.stamp}")
        return hashlib.sha256(facts).hexdigest()[:24]


@dataclass
class Plan:
    root: Path  # the folder that holds the inputs
    is_folder: bool
    tasks: list[Task] = field(default_factory=list)
    has_sequences: bool = False  # the stills of each study are the frames of one video
    skipped: int = 0
    already_cleaned: list[str] = field(default_factory=list)  # earlier outputs, which are left out
    problems: list[str] = field(default_factory=list)

    def checksum(self) -> str:
        checksum = hashlib.sha256()
        for task in self.tasks:
            checksum.update(task.key.encode())
        return checksum.hexdigest()


def plan_for(source: Path, target: Path, output_format: str | None) -> Plan:
    plan = _every_file(source, target, output_format)
    if plan.is_folder:
        _leave_out_earlier_outputs(plan, target)
    return plan


def group_stills(plan: Plan, as_sequences: bool) -> None:
    """Sort each folder's stills into studies. That reads the header of every DICOM file."""
    plan.has_sequences = as_sequences
    studies: dict[str, list[Task]] = defaultdict(list)
    for task in plan.tasks:
        if task.kind == "dicom":
            from whitener_edge.offline.cleaning.writers.dicom_header import (
                series_of,
            )  # needs its extra

            task = replace(task, series=series_of(plan.root / task.name))
        studies[study_of(task, task.kind != "video")].append(task)
    plan.tasks = [
        task
        for study in studies.values()
        for task in (_in_sequence(study) if as_sequences else study)
    ]


def _every_file(source: Path, target: Path, output_format: str | None) -> Plan:
    if output_format is not None:
        check_choice("format", output_format, FORMATS)
    if not source.exists():
        raise NotFoundError(f"{source} does not exist")
    if target.exists() and target.is_dir() != source.is_dir():
        raise ArgumentError(
            f"{target} must be a {'folder' if source.is_dir() else 'file'}, as {source} is"
        )
    plan = (_plan_folder if source.is_dir() else _plan_file)(source, target, output_format)
    if any(task.kind == "dicom" for task in plan.tasks) and not find_spec("pydicom"):
        raise NotInstalledError(
            'DICOM needs its extra: in the checkout, run pip install ".[dicom]"'
        )
    return plan


def inputs_of(source: Path) -> Plan:
    """For a job that only reads."""
    nowhere = Path(os.devnull, "none")
    if source.is_file():
        with reading(source):
            suffix = {"picture": ".tif", "dicom": ".dcm"}.get(kind_of(source) or "", ".mkv")
        nowhere = nowhere.with_suffix(suffix)
    return _every_file(source, nowhere, None)


def study_of(task: Task, is_still: bool) -> str:
    """A study is a file of many frames, or one folder's stills of one DICOM series or of none."""
    series = task.series and SERIES + task.series
    return f"{os.path.dirname(task.name)}/{series}" if is_still else task.name


def _leave_out_earlier_outputs(plan: Plan, target: Path) -> None:
    """A folder that holds nothing else is cleaned again, since that must be what is wanted."""
    real_target = target.resolve()
    is_around_target = target.exists() and not plan.root.resolve().is_relative_to(real_target)
    originals: list[Task] = []
    earlier: list[Task] = []
    for task in plan.tasks:
        path, was_cleaned = plan.root / task.name, False
        with suppress(OSError):  # it is named when its turn comes
            was_cleaned = is_cleaned(path)
        if not (is_around_target and path.parent.resolve().is_relative_to(real_target)):
            (earlier if was_cleaned else originals).append(task)
        elif not was_cleaned:
            raise ArgumentError(
                f"{target} is part of the input, and holds the original {path}; name another output"
            )
    plan.tasks = originals or earlier
    plan.already_cleaned = [task.name for task in earlier] if originals else []
    if not plan.tasks:
        raise NotFoundError(f"{plan.root} holds only the output {target}")


def _plan_file(source: Path, target: Path, output_format: str | None) -> Plan:
    with reading(source):
        status = source.stat()
        if not stat.S_ISREG(status.st_mode):
            raise MediaError(f"{source} is not a file or a folder; for a camera, use `run`")
        kind = kind_of(source) or "video"
    wanted = kind_by_name(target)
    if wanted == "video" and is_rare_picture(source):
        kind = "video"  # FFmpeg reads these too
    if kind == "video":
        video_encoding.check_video_name(target)
    elif kind == "picture":
        picture_formats.check_picture_name(target)
    elif wanted not in (None, kind):
        raise ArgumentError(f"{source} is DICOM, and so is its output; name that .dcm")
    if output_format and not target.suffix.lower().startswith(f".{output_format}"):
        raise ArgumentError(f"--format is {output_format}, but the output is named {target.name}")
    return Plan(source.parent, False, [_task(source.name, target.name, kind, status)])


def _plan_folder(source: Path, target: Path, output_format: str | None) -> Plan:
    if kind_by_name(target) == "video" and not target.exists():
        raise ArgumentError(f"a folder gives a folder, and {target} is named like a video")
    plan = Plan(source, True)
    _add_folder(plan, "", output_format, set())
    if not plan.tasks:
        if plan.problems:
            raise MediaError(plan.problems[0])
        raise NotFoundError(f"{source} holds no PNG, JPEG or other picture, video or DICOM")
    return plan


def _add_folder(plan: Plan, prefix: str, output_format: str | None, avoided: set[str]) -> None:
    """`avoided` has the folders that a link could lead round to."""
    folder, folders, tasks = plan.root / prefix, [], []
    if (real := os.path.realpath(folder)) in avoided:
        return
    try:
        names = sorted(os.listdir(folder), key=natural_order)
    except OSError as error:
        plan.problems.append(f"cannot read {folder}: {error.strerror}")
        return
    for place, name in enumerate(names):
        path = folder / name
        try:
            with reading(path):
                if name.startswith("."):
                    plan.skipped += 1
                elif path.is_dir():
                    folders.append(name)
                elif kind := kind_of(path):
                    relative = prefix + name
                    output = output_of(relative, path, kind, output_format)
                    tasks.append(_task(relative, output, kind, path.stat(), place / len(names)))
                else:
                    plan.skipped += 1
        except WhitenerError as error:
            plan.problems.append(str(error))
    plan.tasks += _with_distinct_outputs(tasks, {prefix + name for name in folders})
    for name in folders:
        _add_folder(plan, f"{prefix}{name}/", output_format, avoided | {real})


def _in_sequence(tasks: list[Task]) -> Iterator[Task]:
    checksums: dict[int, int] = {}  # of the files so far in each span
    for number, task in enumerate(tasks):
        spans = spans_with(number)
        yield replace(task, number=number, past=checksums.get(spans[0], 0))
        checksums = {span: zlib.crc32(task.key.encode(), checksums.get(span, 0)) for span in spans}


def natural_order(name: str) -> tuple[str, str]:
    """frame2 comes before frame10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.casefold()), name


def _task(name: str, output: str, kind: Kind, status: os.stat_result, place: float = 0) -> Task:
    stamp = hash((status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return Task(name, output, kind, status.st_size, stamp, place)


def _with_distinct_outputs(tasks: list[Task], folders: set[str]) -> list[Task]:
    """a.jpg beside a.png becomes a.jpg.png. Many disks take A and a for one name."""
    renamed = [place for place, task in enumerate(tasks) if task.output != task.name]
    if not renamed:
        return tasks
    uses = Counter(name.casefold() for name in (*folders, *(task.output for task in tasks)))
    for place in renamed:
        task = tasks[place]
        if uses[task.output.casefold()] > 1:
            output = task.name + (suffix := Path(task.output).suffix)
            while uses[output.casefold()]:
                output += suffix
            uses[output.casefold()] = 1
            tasks[place] = replace(task, output=output)
    return tasks
