"""Which files a `clean` takes, in what order, and what their outputs are called."""

import hashlib
import itertools
import os
import re
import stat
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from whitener_edge.errors import (
    ArgumentError,
    MediaError,
    NotFoundError,
    NotInstalledError,
    WhitenerError,
    reading,
)
from whitener_edge.offline.spans import spans_with
from whitener_edge.runtime import video_encoding, video_reader
from whitener_edge.runtime.pictures import files as picture_files

Kind = Literal["picture", "video", "dicom"]
FORMATS: dict[str, Kind] = {"png": "picture", "tif": "picture", "mkv": "video", "mp4": "video"}
_DICOM_SUFFIXES = (".dcm", ".dicom")


@dataclass(frozen=True, slots=True)
class Task:
    name: str  # within the input's folder
    output: str
    kind: Kind
    size: int
    stamp: int  # changes with the file
    place: float = 0  # among the files of its folder, from 0 to 1
    number: int = 0  # among the pictures and DICOM files of its folder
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
    skipped: int = 0
    problems: list[str] = field(default_factory=list)

    def checksum(self) -> str:
        checksum = hashlib.sha256()
        for task in self.tasks:
            checksum.update(task.key.encode())
        return checksum.hexdigest()


def plan_for(source: Path, target: Path, output_format: str | None) -> Plan:
    if output_format not in (None, *FORMATS):
        raise ArgumentError(f"unknown format {output_format!r}; use {', '.join(FORMATS)}")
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
            suffix = {"picture": ".tif", "dicom": ".dcm"}.get(_kind_of(source) or "", ".mkv")
        nowhere = nowhere.with_suffix(suffix)
    return plan_for(source, nowhere, None)


def study_of(task: Task, is_still: bool) -> str:
    """A study is a file of many frames, or the stills of one folder."""
    return f"{os.path.dirname(task.name)}/" if is_still else task.name


def refuse_inputs_among(plan: Plan, *outputs: Iterable[Path]) -> None:
    """An output folder may hold the input, or what the input links to."""
    existing = {os.path.realpath(path) for path in itertools.chain(*outputs) if path.exists()}
    for task in plan.tasks if existing else ():
        if os.path.realpath(plan.root / task.name) in existing:
            raise ArgumentError(f"an output is the same as {plan.root / task.name}; name another")


def _plan_file(source: Path, target: Path, output_format: str | None) -> Plan:
    with reading(source):
        status = source.stat()
        if not stat.S_ISREG(status.st_mode):
            raise MediaError(f"{source} is not a file or a folder; for a camera, use `run`")
        kind = _kind_of(source) or "video"
    wanted = _kind_by_name(target)
    if kind == "video":
        video_encoding.check_video_name(target)
    elif kind == "picture" and wanted != kind:
        raise ArgumentError(f"cannot write a picture to {target}: name it .png, .jpg, .bmp or .tif")
    elif wanted not in (None, kind):
        raise ArgumentError(f"{source} is DICOM, and so is its output; name that .dcm")
    if output_format and not target.suffix.lower().startswith(f".{output_format}"):
        raise ArgumentError(f"--format is {output_format}, but the output is named {target.name}")
    return Plan(source.parent, False, [_task(source.name, target.name, kind, status)])


def _plan_folder(source: Path, target: Path, output_format: str | None) -> Plan:
    if _kind_by_name(target) == "video" and not target.exists():
        raise ArgumentError(f"a folder gives a folder, and {target} is named like a video")
    plan = Plan(source, True)
    _add_folder(plan, "", output_format, {os.path.realpath(target)})
    if not plan.tasks:
        if plan.problems:
            raise MediaError(plan.problems[0])
        raise NotFoundError(f"{source} holds no PNG, JPEG, BMP or TIFF picture, video or DICOM")
    return plan


def _add_folder(plan: Plan, prefix: str, output_format: str | None, avoided: set[str]) -> None:
    """`avoided` has the output, and the folders that a link could lead round to."""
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
                elif kind := _kind_of(path):
                    relative = prefix + name
                    output = _output_of(relative, path, kind, output_format)
                    tasks.append(_task(relative, output, kind, path.stat(), place / len(names)))
                else:
                    plan.skipped += 1
        except WhitenerError as error:
            plan.problems.append(str(error))
    plan.tasks += _in_sequence(_with_distinct_outputs(tasks, {prefix + name for name in folders}))
    for name in folders:
        _add_folder(plan, f"{prefix}{name}/", output_format, avoided | {real})


def _in_sequence(tasks: list[Task]) -> Iterator[Task]:
    numbers = itertools.count()
    checksums: dict[int, int] = {}  # of the files so far in each span
    for task in tasks:
        if task.kind == "video":
            yield task
            continue
        spans = spans_with(number := next(numbers))
        yield replace(task, number=number, past=checksums.get(spans[0], 0))
        checksums = {span: zlib.crc32(task.key.encode(), checksums.get(span, 0)) for span in spans}


def natural_order(name: str) -> tuple[str, str]:
    """frame2 comes before frame10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.casefold()), name


def _task(name: str, output: str, kind: Kind, status: os.stat_result, place: float = 0) -> Task:
    stamp = hash((status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return Task(name, output, kind, status.st_size, stamp, place)


def _kind_by_name(path: Path) -> Kind | None:
    suffix = path.suffix.lower()
    if suffix in picture_files.SUFFIXES:
        return "picture"
    if suffix in _DICOM_SUFFIXES:
        return "dicom"
    return "video" if suffix in video_reader.SUFFIXES else None


def _kind_of(path: Path) -> Kind | None:
    if path.exists() and not path.is_file():
        return None
    if (kind := _kind_by_name(path)) or not path.exists():
        return kind
    with path.open("rb") as file:  # archives name DICOM files by number
        return "dicom" if file.read(132)[128:] == b"DICM" else None


def _output_of(name: str, path: Path, kind: Kind, output_format: str | None) -> str:
    suffix = path.suffix.lower()
    if output_format and FORMATS[output_format] == kind:
        stays = suffix.startswith(f".{output_format}") or _has_pages(path)
    else:
        stays, output_format = kind != "video" or suffix in video_encoding.SUFFIXES, "mkv"
    return name if stays else f"{name[: -len(suffix)]}.{output_format}"


def _has_pages(path: Path) -> bool:
    if path.suffix.lower() not in picture_files.TIFF_SUFFIXES:
        return False
    with suppress(WhitenerError), closing(picture_files.PictureFile(path)) as file:
        return file.pages > 1
    return False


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
