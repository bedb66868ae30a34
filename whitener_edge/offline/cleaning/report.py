"""The page of `clean --report`."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from whitener_edge.arrays import Array, middle_of, to_uint8
from whitener_edge.errors import ArgumentError, writing
from whitener_edge.media.base import StoredFrame
from whitener_edge.offline.cleaning.dip.chart import Chart, chart_of
from whitener_edge.offline.cleaning.journal import JobJournal, Sample
from whitener_edge.offline.cleaning.plan import SERIES, Task, study_of
from whitener_edge.offline.cleaning.treatment import Treated
from whitener_edge.offline.cleaning.workspace import Workspace
from whitener_edge.offline.pages import rendered
from whitener_edge.staging import check_writable, staged

_SLOTS = 6  # a study is cut into this many parts, and each shows its noisiest frame
_NOISIER = 1.05  # a new sample must be this much noisier, or a slow rise would encode every frame
_SAMPLES_IN_ALL, _STUDIES_WITH_SAMPLES = 24, 48
_LONGEST_SIDE = 640
_REMOVED_GAIN = 4
_CHART_POINTS = 400
_MOST_CHARTS = 2000  # charts of DIP fits


def check_names(pages: Sequence[Path]) -> None:
    for page in pages:
        if page.suffix.lower() not in (".html", ".htm") or page.is_dir():
            raise ArgumentError(f"cannot write a report to {page}: name it .html")
        check_writable(page)


def label_of(task: Task, frame: StoredFrame, is_still: bool) -> str:
    if is_still:
        return os.path.basename(task.name)
    when = "" if frame.seconds is None else f" at {_clock(frame.seconds)}"
    return f"Frame {frame.number + 1}{when}"


def offer(journal: JobJournal, task: Task, treated: Treated, is_still: bool) -> None:
    """Keep this frame for the page, if it is the noisiest of its part of the study."""
    frame, study = treated.frame, study_of(task, is_still)
    slot = min(int(_SLOTS * (task.place if is_still else frame.share)), _SLOTS - 1)
    if treated.noise <= _NOISIER * journal.sample_noise(study, slot):
        return
    label = label_of(task, frame, is_still)
    if max(frame.pixels.shape[:2]) > _LONGEST_SIDE:
        label += ", the middle"  # shrinking would hide the noise

    def shown(pixels: Array) -> Array:
        levels = middle_of(pixels, _LONGEST_SIDE, _LONGEST_SIDE) * (255 / treated.white)
        return np.rot90(255 - levels if frame.inverted else levels, frame.turns)

    before = shown(frame.pixels)
    denoised = shown(middle_of(treated.denoised, _LONGEST_SIDE, _LONGEST_SIDE) / treated.scale)
    pictures = (before, shown(treated.cleaned), 128 + _REMOVED_GAIN * (before - denoised))
    files = (cv2.imencode(".png", to_uint8(each / 255))[1].tobytes() for each in pictures)
    journal.set_sample(study, slot, task, Sample(treated.noise, label, *files))


@dataclass(frozen=True)
class _Study:
    name: str
    frames: int
    noise: float
    samples: list[Sample]
    # The chart, in a box of 1 by 1, and its labels.
    means: str
    peaks: str
    top: float
    start: str
    end: str
    charts: list[Chart]


def write(page: Path, title: str, job: Workspace, provenance: str, problems: Sequence[str]) -> None:
    rows: dict[str, bytearray] = defaultdict(bytearray)
    charts: dict[str, list[Chart]] = defaultdict(list)
    fitted = 0
    for task, done in job.finished():
        rows[study_of(task, done.is_still)] += done.series.tobytes()
        for fit in job.journal.fits(task).values():
            if (fitted := fitted + 1) <= _MOST_CHARTS:
                charts[study_of(task, done.is_still)].append(chart_of(*fit))
    each = max(1, _SAMPLES_IN_ALL // len(rows))
    studies = [
        _study(
            _title_of(name, title),
            np.frombuffer(series, np.float32).reshape(-1, 2),
            job.journal.samples(name, each if place < _STUDIES_WITH_SAMPLES else 0),
            charts[name],
        )
        for place, (name, series) in enumerate(rows.items())
    ]
    text = rendered(
        __package__,
        title=title,
        provenance=provenance,
        problems=problems,
        studies=studies,
        gain=_REMOVED_GAIN,
        charts_left_out=max(0, fitted - _MOST_CHARTS),
    )
    with writing(page), staged(page, overwrite=True, sources=job.inputs()) as file:
        file.write_text(text, "utf-8", errors="replace")


def _title_of(study: str, of_the_input: str) -> str:
    folder, _, series = study.partition("/" + SERIES)
    return (folder.rstrip("/") or of_the_input) + (f", series {series[:8]}" if series else "")


def _study(name: str, series: Array, samples: list[Sample], charts: list[Chart]) -> _Study:
    seconds, noise = series.T
    is_timed = bool(np.isfinite(seconds).all())
    times = seconds if is_timed else np.arange(1, len(noise) + 1)
    places = (times - times[0]) / ((times[-1] - times[0]) or 1)
    top = float(np.ceil(noise.max() + 1e-6))
    parts = np.array_split(np.arange(len(noise)), min(len(noise), _CHART_POINTS))
    means, peaks = (
        " ".join(f"{places[part].mean():.4f},{1 - of(noise[part]) / top:.4f}" for part in parts)
        for of in (np.mean, np.max)
    )
    start, end = (_clock(time) if is_timed else f"frame {time}" for time in times[[0, -1]])
    return _Study(
        name, len(noise), float(noise.mean()), samples, means, peaks, top, start, end, charts
    )


def _clock(seconds: float) -> str:
    minutes, tenths = divmod(round(10 * max(0.0, float(seconds))), 600)
    return f"{minutes // 60}:{minutes % 60:02}:{tenths / 10:04.1f}"
