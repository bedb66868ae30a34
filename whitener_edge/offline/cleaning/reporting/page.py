"""The page of `clean --report`: a summary, the studies by their noise, and the worst in detail."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.errors import WhitenerError
from whitener_edge.media.base import NoPictureError
from whitener_edge.offline.cleaning.archive.crew import Crew, Order
from whitener_edge.offline.cleaning.archive.ledger import Ledger
from whitener_edge.offline.cleaning.archive.records import FileRecord
from whitener_edge.offline.cleaning.archive.states import FileStates
from whitener_edge.offline.cleaning.archive.worker import CleaningWorker
from whitener_edge.offline.cleaning.plan import SERIES, CleaningPlan, Task, study_of
from whitener_edge.offline.cleaning.reporting.charts import (
    FitChart,
    NoiseChart,
    clock,
    fit_chart,
    noise_chart,
    round_top,
)
from whitener_edge.offline.cleaning.reporting.samples import REMOVED_GAIN, Sample, SampleRequest
from whitener_edge.offline.cleaning.workspace import Workspace
from whitener_edge.offline.dip.presets import preset_named
from whitener_edge.offline.pages import rendered

_DETAILED_STUDIES = 12
_SAMPLES_IN_ALL, _MOST_SAMPLES_OF_A_STUDY = 24, 6
_MOST_FIT_SAMPLES, _MOST_FIT_CHARTS = 24, 2000


class _ShownFrame(NamedTuple):
    task: Task
    number: int  # in its input
    place: int  # in its output
    label: str
    noise: float
    is_fitted: bool


@dataclass
class _Study:
    """One file of many frames, or files of one frame each."""

    name: str
    files: list[tuple[Task, FileRecord]]
    chart: NoiseChart | None = None
    shown: list[_ShownFrame] = field(default_factory=list)
    fits: list[FitChart] = field(default_factory=list)

    @cached_property
    def frames(self) -> int:
        return sum(record.frames for _, record in self.files)

    @cached_property
    def noise(self) -> float:
        return sum(record.noise * record.frames for _, record in self.files) / self.frames

    @cached_property
    def fitted(self) -> int:
        return sum(len(record.fitted) for _, record in self.files)


def write_report(
    page: Path,
    title: str,
    plan: CleaningPlan,
    job: Workspace,
    states: FileStates,
    failures: Mapping[str, WhitenerError],
    crew: Crew,
) -> None:
    studies, settings = _ranked_studies(title, plan, states), crew.assignment.settings
    detailed = studies[:_DETAILED_STUDIES]
    _add_details(detailed, job.ledger)
    tolerance = preset_named(settings.dip.preset).tolerance if settings.dip else 0
    _add_fit_charts(studies, job.ledger, tolerance)
    records = [record for study in studies for _, record in study.files]
    makers = dict.fromkeys(record.maker for record in records)
    empty = {name: 0 for name, error in failures.items() if isinstance(error, NoPictureError)}
    failed = [*plan.problems, *(str(failures[name]) for name in failures if name not in empty)]
    around_output = f"{job.folder.target.parent}{os.sep}"
    text = rendered(
        __package__,
        title=title,
        provenances=dict.fromkeys(job.ledger.fact(each)["provenance"] for each in makers),
        cleaned=len(states.staged),
        unchanged=len(states.current),
        failed=[plan.without_root(each).replace(f" {around_output}", " ") for each in failed],
        damaged=[each for record in records for each in record.problems],
        outdated=[f"{name}: its output {why}" for name, why in states.kept.items()],
        skipped=[
            *(f"{name}: hidden, or not a picture, video or DICOM file" for name in plan.skipped),
            *(f"{name}: it holds no picture" for name in empty),
            *(f"{name}: an output of an earlier clean" for name in plan.already_cleaned),
        ],
        diverged=sum(len(record.diverged) for record in records),
        studies=studies,
        detailed=len(detailed),
        samples=_samples(detailed, crew),
        gain=REMOVED_GAIN,
        is_enhanced=settings.enhance,
        tolerance=tolerance,
        charts_left_out=sum(study.fitted - len(study.fits) for study in studies),
    )
    with job.staged_page(page) as file:
        file.write_text(text, "utf-8", errors="replace")


def _ranked_studies(title: str, plan: CleaningPlan, states: FileStates) -> list[_Study]:
    """Return the finished studies, with the noisiest first."""
    files = defaultdict(list)
    for task in plan.tasks:
        if record := states.record_of(task):
            files[study_of(task, record.is_still)].append((task, record))
    studies = [_Study(_title_of(name, title), own) for name, own in files.items()]
    return sorted(studies, key=lambda study: -study.noise)


def _title_of(study: str, of_the_input: str) -> str:
    folder, _, series = study.partition("/" + SERIES)
    return (folder.rstrip("/") or of_the_input) + (f", series {series[:8]}" if series else "")


def _add_details(studies: Sequence[_Study], ledger: Ledger) -> None:
    """Give each study its chart, the noisiest frame of each of its parts, and its fitted frames."""
    all_notes = [
        np.concatenate([ledger.frames_of(task.output).notes for task, _ in study.files])
        for study in studies
    ]
    top = round_top(max((float(notes["noise"].max()) for notes in all_notes), default=1))
    for study, notes in zip(studies, all_notes, strict=True):
        study.chart, noise = noise_chart(notes, top), notes["noise"]
        count = min(len(notes), _MOST_SAMPLES_OF_A_STUDY, _SAMPLES_IN_ALL // len(studies))
        parts = np.array_split(np.arange(len(notes)), count)
        fitted = np.flatnonzero(_fitted_among(study, notes))
        fitted = fitted[np.argsort(-noise[fitted])[: _MOST_FIT_SAMPLES // len(studies)]]
        noisiest = (int(part[noise[part].argmax()]) for part in parts)
        for place in sorted({*noisiest, *fitted.tolist()}):
            file, within = (0, place) if len(study.files) == 1 else (place, 0)
            task, record = study.files[file]
            number, seconds, level = notes[place].tolist()
            label, is_fitted = _label_of(record, number, seconds), number in record.fitted
            study.shown.append(_ShownFrame(task, number, within, label, level, is_fitted))


def _fitted_among(study: _Study, notes: Array) -> Array:
    if len(study.files) == 1:
        return np.isin(notes["number"], study.files[0][1].fitted)
    return np.array([bool(record.fitted) for _, record in study.files])


def _label_of(record: FileRecord, number: int, seconds: float) -> str:
    if record.is_still:
        return os.path.basename(record.name)
    return f"Frame {number + 1}" + ("" if np.isnan(seconds) else f" at {clock(seconds)}")


def _add_fit_charts(studies: Sequence[_Study], ledger: Ledger, tolerance: float) -> None:
    room = _MOST_FIT_CHARTS
    for study in studies:
        for task, record in study.files:
            if record.fitted and room:
                notes, curves = ledger.frames_of(task.output)
                for number in record.fitted[:room]:
                    seconds = notes["seconds"][np.searchsorted(notes["number"], number)]
                    label = _label_of(record, number, seconds)
                    study.fits.append(fit_chart(label, curves[number], tolerance))
                    room -= 1


def _samples(studies: Sequence[_Study], crew: Crew) -> dict[tuple[str, int], Sample]:
    """Return the pictures, by file name and frame number."""
    wanted = defaultdict(list)
    for frame in (frame for study in studies for frame in study.shown):
        wanted[frame.task].append(frame)
    orders = [
        Order(task.key, SampleRequest(task, [f.number for f in frames], [f.place for f in frames]))
        for task, frames in wanted.items()
    ]
    return {
        (request.task.name, sample.number): sample
        for request, found in crew.results(CleaningWorker.sample, orders)
        if not isinstance(found, WhitenerError)
        for sample in found
    }
