"""Cleaning one file of a job: opening it, treating its frames, and writing its output."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from whitener_edge import media
from whitener_edge.arrays import Array
from whitener_edge.errors import FrameError, WhitenerError, writing
from whitener_edge.frames.value_range import even_white_holding, extent_of
from whitener_edge.media.base import MediaFile, StoredFrame
from whitener_edge.offline.cleaning.archive.assignment import Assignment
from whitener_edge.offline.cleaning.archive.records import (
    FRAME_NOTES,
    FileRecord,
    Fingerprint,
    FrameRecords,
    digest_of,
)
from whitener_edge.offline.cleaning.archive.units import WorkUnit
from whitener_edge.offline.cleaning.dip.fits import StoredFits
from whitener_edge.offline.cleaning.journal import FrameJournal, Note
from whitener_edge.offline.cleaning.plan import Task
from whitener_edge.offline.cleaning.spans import first_needed_for
from whitener_edge.offline.cleaning.stages import treat_and_pack
from whitener_edge.offline.cleaning.treatment import Treated, Treatment
from whitener_edge.offline.cleaning.writers import writer_for
from whitener_edge.offline.cleaning.writers.base import Packed, StartOverError, Writer
from whitener_edge.sdk.denoiser import Denoiser
from whitener_edge.sdk.provenance import Provenance

_NO_FRAME = Note(-1, None, 0)


@dataclass
class Still:
    """A file of one frame, on its way through the stages. It stays open until it is written."""

    task: Task
    source: Fingerprint
    file: MediaFile
    writer: Writer
    frame: StoredFrame
    treated: Treated | None = None


class FileCleaner:
    """Cleans the files of one unit, and records each as done."""

    def __init__(
        self, assignment: Assignment, unit: WorkUnit, denoiser: Denoiser, provenance: Provenance
    ) -> None:
        self._assignment, self._unit, self._folder = assignment, unit, assignment.folder
        self._denoiser, self._provenance = denoiser, provenance
        self._sequence = self._treatment(self._white_of_stills)

    def read_still(self, task: Task) -> Still | None:
        """Return None for a file of several frames. Any thread may call this."""
        if task.kind == "video":
            return None
        with ExitStack() as unless_read:
            file = unless_read.enter_context(self._open(task))
            if not file.is_still:
                return None
            source, writer = self._fingerprint(task), self._writer(task, file)
            (frame,) = file.frames()
            writer.check(frame)
            unless_read.pop_all()
        return Still(task, source, file, writer, frame)

    def treat_still(self, still: Still) -> None:
        """Call this in the plan's order, from one thread."""
        task = still.task
        with self._naming(task):
            if self._assignment.settings.sequence:
                still.treated = self._sequence(still.frame, task.number)
            else:
                alone = replace(still.frame, unrelated=True)
                still.treated = self._treatment(partial(_white_of, [alone]))(alone, 0)

    def write_still(self, still: Still) -> FileRecord:
        """Any thread may call this."""
        assert still.treated
        task, treated = still.task, self._with_fit(still.task, still.treated)
        packed = still.writer.pack(still.frame, treated.cleaned)
        notes = np.array([(0, np.nan, treated.noise)], FRAME_NOTES)
        done = self._write(task, still.source, still.file, still.writer, lambda: packed, notes)
        self._folder.save_record(task, *done)
        return done[0]

    def clean_sequence(self, task: Task, on_frame: Callable[[StoredFrame], None]) -> FileRecord:
        """Clean a file of several frames, after those that an earlier run has packed."""
        scratch, source = self._folder.scratch_of(task), self._fingerprint(task)
        with writing(scratch):
            scratch.mkdir(parents=True, exist_ok=True)
        while True:
            with suppress(StartOverError), self._open(task) as file:
                writer = self._writer(task, file)
                with closing(FrameJournal(scratch / f"{writer.packing}.sqlite")) as journal:
                    with writing(self._folder.destination_of(task)):
                        writer.rehearse(self._provenance)
                    self._pack_frames(task, file, writer, journal, on_frame)
                    journal.commit()
                    done = self._write(task, source, file, writer, journal.packed, journal.notes())
                    break
        self._folder.save_record(task, *done)
        return done[0]

    def _pack_frames(
        self,
        task: Task,
        file: MediaFile,
        writer: Writer,
        journal: FrameJournal,
        on_frame: Callable[[StoredFrame], None],
    ) -> None:
        last = journal.last() or _NO_FRAME
        treatment = self._treatment(partial(self._white_of_file, task))

        def read() -> Iterator[StoredFrame]:
            for frame in file.frames(first_needed_for(last.number + 1)):
                writer.check(frame)
                yield frame

        def treat(frame: StoredFrame) -> Treated:
            with self._naming(task):
                return self._with_fit(task, treatment(frame, frame.number))

        results = treat_and_pack(
            read(),
            treat,
            pack=lambda treated: (treated, writer.pack(treated.frame, treated.cleaned)),
            is_new=lambda treated: treated.frame.number > last.number,
        )
        waiting: deque[Note] = deque()  # for an encoder that holds frames back
        with closing(results):
            for treated, packed in results:
                on_frame(treated.frame)
                waiting.append(Note(treated.frame.number, treated.frame.seconds, treated.noise))
                for content in packed:
                    journal.add(waiting.popleft(), content)
        for note, content in zip(waiting, writer.flush(), strict=True):
            journal.add(note, content)

    def _treatment(self, study_white: Callable[[], int]) -> Treatment:
        enhance = self._assignment.settings.enhance
        return Treatment(self._denoiser, cache(study_white) if enhance else None)

    def _with_fit(self, task: Task, plain: Treated) -> Treated:
        if plain.frame.number not in self._unit.fitted.get(task.name, ()):
            return plain
        fit = StoredFits(self._folder.scratch_of(task)).result(plain.frame.number)
        return self._treatment(lambda: plain.white).with_fit(plain, fit)

    def _fingerprint(self, task: Task) -> Fingerprint:
        """Take it before the file is cleaned, so that a change meanwhile is noticed later."""
        return Fingerprint(task.size, task.stamp, digest_of(self._assignment.root / task.name))

    @contextmanager
    def _naming(self, task: Task) -> Iterator[None]:
        try:
            yield
        except FrameError as error:
            raise FrameError(f"{self._assignment.root / task.name}: {error}") from error

    def _write(
        self,
        task: Task,
        source: Fingerprint,
        file: MediaFile,
        writer: Writer,
        packed: Packed,
        notes: Array,
    ) -> tuple[FileRecord, FrameRecords]:
        output, numbers = self._folder.output_of(task), notes["number"].tolist()
        with writing(self._folder.destination_of(task)):
            output.parent.mkdir(parents=True, exist_ok=True)
            try:
                lost = writer.write(output, numbers, packed, self._provenance)
            except BaseException:
                output.unlink(missing_ok=True)  # it may be what filled the disk
                raise
            if not file.is_still:  # the journal of its frames is deleted next
                with output.open("rb+") as written:
                    os.fsync(written)
            written_as = Fingerprint.of_output(output)
        path, fits = self._assignment.root / task.name, StoredFits(self._folder.scratch_of(task))
        problems = [each.replace(str(path), task.name) for each in file.problems(numbers) + lost]
        curves = {n: fits.curves(n) for n in sorted(self._unit.fitted.get(task.name, ()))}
        diverged = [n for n, each in curves.items() if any(curve.stop is None for curve in each)]
        record = FileRecord(
            task.name, source, written_as, self._assignment.maker, task.past, file.is_still,
            len(notes), float(notes["noise"].mean()), problems, list(curves), diverged,
        )  # fmt: skip
        return record, FrameRecords(notes, curves)

    def _open(self, task: Task) -> MediaFile:
        return media.open(
            self._assignment.root / task.name, task.kind, self._folder.scratch_of(task)
        )

    def _writer(self, task: Task, file: MediaFile) -> Writer:
        return writer_for(task.kind, file, Path(task.output), self._folder.scratch_of(task))

    def _white_of_file(self, task: Task) -> int:
        with self._open(task) as file:
            return _white_of(file.frames())

    def _white_of_stills(self) -> int:
        white = 255
        for task in self._unit.for_depth:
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
