"""Cleaning one file of a job, with decoding, denoising and encoding side by side."""

import os
from collections import deque
from collections.abc import Callable, Container, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import cache, lru_cache, partial
from pathlib import Path
from threading import Event
from typing import NamedTuple

import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.errors import FrameError, WhitenerError, writing
from whitener_edge.frames.value_range import extent_of, white_for
from whitener_edge.offline.cleaning.dip.runs import fitted_frames, run_start
from whitener_edge.offline.cleaning.journal import Done, FrameJournal, Note
from whitener_edge.offline.cleaning.plan import Plan, Task, study_of
from whitener_edge.offline.cleaning.spans import first_needed_for
from whitener_edge.offline.cleaning.treatment import Settings, Treated, Treatment
from whitener_edge.offline.cleaning.workspace import Job
from whitener_edge.offline.cleaning.writers.base import Frame, Packed, Recording, StartOverError
from whitener_edge.offline.cleaning.writers.opening import open_recording
from whitener_edge.offline.dip.prior import DeepImagePrior
from whitener_edge.offline.workers import map_ahead
from whitener_edge.sdk.denoiser import Denoiser

_STILLS_FOR_DEPTH = 16
_NO_FRAME = Note(-1, None, 0)


class Still(NamedTuple):
    recording: Recording  # open
    frame: Frame


class FileCleaner:
    def __init__(
        self,
        plan: Plan,
        job: Job,
        settings: Settings,
        denoiser: Denoiser,
        prior: DeepImagePrior | None,
    ) -> None:
        self.provenance = settings.provenance(denoiser)
        self.for_dip: Mapping[str, Container[int]] = {}  # frame numbers, by task key
        self._plan, self._job, self._prior = plan, job, prior
        self._open = partial(open_recording, plan)
        self._denoiser, self._enhance = denoiser, settings.enhance
        self._treatment_of_stills = lru_cache(1)(
            lambda study: self._treatment(partial(self._white_of_stills, study))
        )

    def look_at(
        self, task: Task, for_noise: bool
    ) -> Generator[tuple[bool, Frame, float], None, None]:
        """Whether the file is a still, each frame, and if it is wanted that frame's noise."""
        with (
            self._job.temporary_folder() as scratch,
            closing(self._open_sequence(task, Path(scratch))) as recording,
        ):
            treatment = Treatment(self._denoiser, None)
            for frame in recording.frames(0):
                noise = treatment(frame, frame.number).noise if for_noise else 0
                yield recording.is_still, frame, noise

    def read_still(self, task: Task) -> Still | None:
        """Any thread may call this. It gives nothing for a file of several frames."""
        if task.kind == "video" or not (recording := self._open(task, None)):
            return None
        with ExitStack() as unless_read:
            unless_read.callback(recording.close)
            if not recording.is_still:
                return None
            (frame,) = recording.frames(0)
            unless_read.pop_all()
        return Still(recording, frame)

    def treat_still(self, task: Task, still: Still) -> Treated:
        """In the plan's order, from one thread."""
        with self._naming(task):
            if self._plan.has_sequences:
                return self._treatment_of_stills(study_of(task, True))(still.frame, task.number)
            alone = replace(still.frame, unrelated=True)
            return self._treatment(partial(_white_of, [alone]))(alone, 0)

    def write_still(
        self, task: Task, still: Still, treated: Treated, abandoned: Event
    ) -> tuple[Done, Treated]:
        """Any thread may call this."""
        if self._prior and task.key in self.for_dip:
            treated = self._treatment(lambda: treated.white).fitted(treated, self._prior, abandoned)
        packed = still.recording.pack(still.frame, treated.cleaned)
        series = np.array([[np.nan, treated.noise]], np.float32)
        return self._write(task, still.recording, [0], lambda: packed, series), treated

    def clean_sequence(self, task: Task, on_frame: Callable[[Treated], None]) -> Done:
        """Goes on from the frames that an earlier run has packed."""
        scratch = self._job.scratch_of(task)
        with writing(scratch):
            scratch.mkdir(parents=True, exist_ok=True)
        while True:
            with (
                suppress(StartOverError),
                closing(self._open_sequence(task, scratch)) as recording,
                closing(FrameJournal(scratch / f"{recording.packing}.sqlite")) as journal,
            ):
                with writing(self._job.destination_of(task)):
                    recording.rehearse(self.provenance)
                self._pack_frames(task, recording, journal, on_frame)
                journal.commit()
                return self._write(
                    task, recording, journal.numbers(), journal.packed, journal.series()
                )

    def _pack_frames(
        self,
        task: Task,
        recording: Recording,
        journal: FrameJournal,
        on_frame: Callable[[Treated], None],
    ) -> None:
        last, chosen = journal.last() or _NO_FRAME, self.for_dip.get(task.key, ())
        first_fitted = run_start(last.number + 1, chosen)
        first = first_needed_for(first_fitted)
        treatment = self._treatment(partial(self._white_of_file, task))

        def treat(frame: Frame) -> Treated:
            with self._naming(task):
                return treatment(frame, frame.number)

        def pack(treated: Treated) -> tuple[Treated, list[bytes]]:
            return treated, recording.pack(treated.frame, treated.cleaned)

        waiting: deque[Note] = deque()  # for an encoder that holds frames back
        with ExitStack() as stages:
            treated_frames = stages.enter_context(
                closing(map_ahead(treat, recording.frames(first), 1))
            )
            if self._prior and chosen:
                in_run = (each for each in treated_frames if each.frame.number >= first_fitted)
                treated_frames = stages.enter_context(
                    closing(fitted_frames(in_run, chosen, treatment, self._prior))
                )
            new = (each for each in treated_frames if each.frame.number > last.number)
            results = stages.enter_context(closing(map_ahead(pack, new, 1)))
            for treated, packed in results:
                on_frame(treated)
                frame = treated.frame
                waiting.append(Note(frame.number, frame.seconds, treated.noise))
                for content in packed:
                    journal.add(waiting.popleft(), content)
        for note, content in zip(waiting, recording.flush(), strict=True):
            journal.add(note, content)

    def _treatment(self, study_white: Callable[[], int]) -> Treatment:
        return Treatment(self._denoiser, cache(study_white) if self._enhance else None)

    @contextmanager
    def _naming(self, task: Task) -> Iterator[None]:
        try:
            yield
        except FrameError as error:
            raise FrameError(f"{self._plan.root / task.name}: {error}") from error

    def _write(
        self,
        task: Task,
        recording: Recording,
        numbers: Sequence[int],
        packed: Packed,
        series: Array,
    ) -> Done:
        output = self._job.output_of(task)
        with writing(self._job.destination_of(task)):
            output.parent.mkdir(parents=True, exist_ok=True)
            try:
                recording.write(output, numbers, packed, self.provenance)
            except BaseException:
                output.unlink(missing_ok=True)  # it may be what filled the disk
                raise
            if not recording.is_still:  # its journal is about to go
                with output.open("rb+") as file:
                    os.fsync(file)
        return Done(output.stat().st_size, recording.is_still, series, recording.problems)

    def _open_sequence(self, task: Task, scratch: Path) -> Recording:
        recording = self._open(task, scratch)
        assert recording
        return recording

    def _white_of_file(self, task: Task) -> int:
        with closing(self._open_sequence(task, self._job.scratch_of(task))) as recording:
            return _white_of(recording.frames(0))

    def _white_of_stills(self, study: str) -> int:
        tasks = [task for task in self._plan.tasks if study_of(task, True) == study]
        white = 255
        for task in tasks[:: -(-len(tasks) // _STILLS_FOR_DEPTH)]:
            with suppress(WhitenerError):
                if still := self.read_still(task):
                    still.recording.close()
                    white = max(white, _white_of([still.frame]))
        return white


def _white_of(frames: Iterable[Frame]) -> int:
    """Sensors have an even number of bits. One white for a study keeps its brightening steady."""
    extents = (extent_of(frame.pixels) for frame in frames)
    _, high = max((each.low < each.high, each.high) for each in extents)  # blank frames come last
    bits = white_for(high).bit_length()
    return (1 << bits + bits % 2) - 1
