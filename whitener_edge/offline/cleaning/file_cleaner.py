"""Cleaning one file of a job: opening it, treating its frames, and writing its output."""

import os
from collections import deque
from collections.abc import Callable, Container, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from pathlib import Path
from threading import Event

import numpy as np

from whitener_edge import media
from whitener_edge.arrays import Array
from whitener_edge.errors import FrameError, WhitenerError, writing
from whitener_edge.frames.value_range import even_white_holding, extent_of
from whitener_edge.media.base import MediaFile, StoredFrame
from whitener_edge.offline.cleaning.dip.runs import fitted_frames, run_start
from whitener_edge.offline.cleaning.journal import Done, FrameJournal, Note
from whitener_edge.offline.cleaning.plan import CleaningPlan, Task, study_of
from whitener_edge.offline.cleaning.spans import first_needed_for
from whitener_edge.offline.cleaning.stages import treat_and_pack
from whitener_edge.offline.cleaning.treatment import CleaningSettings, Treated, Treatment
from whitener_edge.offline.cleaning.workspace import Workspace
from whitener_edge.offline.cleaning.writers import writer_for
from whitener_edge.offline.cleaning.writers.base import Packed, StartOverError, Writer
from whitener_edge.offline.dip.prior import DeepImagePrior
from whitener_edge.sdk.denoiser import Denoiser

_STILLS_FOR_DEPTH = 16
_NO_FRAME = Note(-1, None, 0)


@dataclass
class Still:
    """A file of one frame, on its way through the stages. It stays open until it is written."""

    task: Task
    file: MediaFile
    writer: Writer
    frame: StoredFrame
    treated: Treated | None = None


class FileCleaner:
    def __init__(
        self,
        plan: CleaningPlan,
        job: Workspace,
        settings: CleaningSettings,
        denoiser: Denoiser,
        prior: DeepImagePrior | None,
    ) -> None:
        self.provenance = settings.provenance(denoiser)
        self.for_dip: Mapping[str, Container[int]] = {}  # frame numbers, by task key
        self._plan, self._job, self._prior = plan, job, prior
        self._denoiser, self._enhance = denoiser, settings.enhance
        self._treatment_of_stills = lru_cache(1)(
            lambda study: self._treatment(partial(self._white_of_stills, study))
        )

    def look_at(
        self, task: Task, for_noise: bool
    ) -> Generator[tuple[bool, StoredFrame, float], None, None]:
        """For each frame, yield whether the file is a still, the frame, and its noise if wanted."""
        with self._job.temporary_folder() as scratch, self._open(task, Path(scratch)) as file:
            treatment = Treatment(self._denoiser, None)
            for frame in file.frames():
                noise = treatment(frame, frame.number).noise if for_noise else 0
                yield file.is_still, frame, noise

    def read_still(self, task: Task) -> Still | None:
        """Return None for a file of several frames. Any thread may call this."""
        if task.kind == "video":
            return None
        with ExitStack() as unless_read:
            file = unless_read.enter_context(self._open(task))
            if not file.is_still:
                return None
            writer = self._writer(task, file)
            (frame,) = file.frames()
            writer.check(frame)
            unless_read.pop_all()
        return Still(task, file, writer, frame)

    def treat_still(self, still: Still) -> None:
        """Call this in the plan's order, from one thread."""
        task = still.task
        with self._naming(task):
            if self._plan.has_sequences:
                treatment = self._treatment_of_stills(study_of(task, True))
                still.treated = treatment(still.frame, task.number)
            else:
                alone = replace(still.frame, unrelated=True)
                still.treated = self._treatment(partial(_white_of, [alone]))(alone, 0)

    def write_still(self, still: Still, abandoned: Event) -> tuple[Done, Treated]:
        """Any thread may call this."""
        treated = still.treated
        assert treated
        if self._prior and still.task.key in self.for_dip:
            white = treated.white
            treatment = self._treatment(lambda: white)
            treated = treatment.fitted(treated, self._prior, abandoned)
        packed = still.writer.pack(still.frame, treated.cleaned)
        series = np.array([[np.nan, treated.noise]], np.float32)
        return self._write(
            still.task, still.file, still.writer, [0], lambda: packed, series
        ), treated

    def clean_sequence(self, task: Task, on_frame: Callable[[Treated], None]) -> Done:
        """Clean a file of several frames, after those that an earlier run has packed."""
        scratch = self._job.scratch_of(task)
        with writing(scratch):
            scratch.mkdir(parents=True, exist_ok=True)
        while True:
            with suppress(StartOverError), self._open(task) as file:
                writer = self._writer(task, file)
                with closing(FrameJournal(scratch / f"{writer.packing}.sqlite")) as journal:
                    with writing(self._job.destination_of(task)):
                        writer.rehearse(self.provenance)
                    self._pack_frames(task, file, writer, journal, on_frame)
                    journal.commit()
                    return self._write(
                        task, file, writer, journal.numbers(), journal.packed, journal.series()
                    )

    def _pack_frames(
        self,
        task: Task,
        file: MediaFile,
        writer: Writer,
        journal: FrameJournal,
        on_frame: Callable[[Treated], None],
    ) -> None:
        last, chosen = journal.last() or _NO_FRAME, self.for_dip.get(task.key, ())
        first_fitted = run_start(last.number + 1, chosen)
        treatment = self._treatment(partial(self._white_of_file, task))

        def read() -> Iterator[StoredFrame]:
            for frame in file.frames(first_needed_for(first_fitted)):
                writer.check(frame)
                yield frame

        def treat(frame: StoredFrame) -> Treated:
            with self._naming(task):
                return treatment(frame, frame.number)

        def fit(frames: Iterator[Treated]) -> Generator[Treated, None, None]:
            assert self._prior
            in_run = (each for each in frames if each.frame.number >= first_fitted)
            return fitted_frames(in_run, chosen, treatment, self._prior)

        results = treat_and_pack(
            read(),
            treat,
            pack=lambda treated: (treated, writer.pack(treated.frame, treated.cleaned)),
            is_new=lambda treated: treated.frame.number > last.number,
            refine=fit if chosen else None,
        )
        waiting: deque[Note] = deque()  # for an encoder that holds frames back
        with closing(results):
            for treated, packed in results:
                on_frame(treated)
                waiting.append(Note(treated.frame.number, treated.frame.seconds, treated.noise))
                for content in packed:
                    journal.add(waiting.popleft(), content)
        for note, content in zip(waiting, writer.flush(), strict=True):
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
        file: MediaFile,
        writer: Writer,
        numbers: Sequence[int],
        packed: Packed,
        series: Array,
    ) -> Done:
        output = self._job.output_of(task)
        with writing(self._job.destination_of(task)):
            output.parent.mkdir(parents=True, exist_ok=True)
            try:
                lost = writer.write(output, numbers, packed, self.provenance)
            except BaseException:
                output.unlink(missing_ok=True)  # it may be what filled the disk
                raise
            if not file.is_still:  # the journal of its frames is deleted next
                with output.open("rb+") as written:
                    os.fsync(written)
        return Done(output.stat().st_size, file.is_still, series, file.problems(numbers) + lost)

    def _open(self, task: Task, scratch: Path | None = None) -> MediaFile:
        return media.open(
            self._plan.root / task.name, task.kind, scratch or self._job.scratch_of(task)
        )

    def _writer(self, task: Task, file: MediaFile) -> Writer:
        return writer_for(task.kind, file, Path(task.output), self._job.scratch_of(task))

    def _white_of_file(self, task: Task) -> int:
        with self._open(task) as file:
            return _white_of(file.frames())

    def _white_of_stills(self, study: str) -> int:
        tasks = [task for task in self._plan.tasks if study_of(task, True) == study]
        white = 255
        for task in tasks[:: -(-len(tasks) // _STILLS_FOR_DEPTH)]:
            with suppress(WhitenerError):
                if still := self.read_still(task):
                    still.file.close()
                    white = max(white, _white_of([still.frame]))
        return white


def _white_of(frames: Iterable[StoredFrame]) -> int:
    """Return one white for all these frames, so that their brightening is steady."""
    extents = (extent_of(frame.pixels) for frame in frames)
    # Blank frames count only if there are no others.
    _, high = max((each.low < each.high, each.high) for each in extents)
    return even_white_holding(high)
