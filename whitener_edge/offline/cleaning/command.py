"""`clean`: it plans the job, cleans each file, and publishes the output."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from whitener_edge.arguments import AnyPath, check_flags, checked_path
from whitener_edge.errors import (
    ArgumentError,
    BackendError,
    DiskError,
    MediaError,
    WhitenerError,
    first_line,
    writing,
)
from whitener_edge.extras import require_extra
from whitener_edge.frames.blend import Blend, Box
from whitener_edge.media.base import NoPictureError
from whitener_edge.offline.cleaning import report as reports
from whitener_edge.offline.cleaning.dip.choice import FrameChoice
from whitener_edge.offline.cleaning.dip.runs import follows
from whitener_edge.offline.cleaning.dip.survey import Survey, survey_of
from whitener_edge.offline.cleaning.file_cleaner import FileCleaner
from whitener_edge.offline.cleaning.journal import Done, Fit
from whitener_edge.offline.cleaning.originals import (
    refuse_originals_among,
    refuse_to_replace_inputs,
)
from whitener_edge.offline.cleaning.plan import CleaningPlan, Task, group_stills, plan_for
from whitener_edge.offline.cleaning.stills import StillResult, cleaned_stills
from whitener_edge.offline.cleaning.treatment import CleaningSettings, DipSettings, Treated
from whitener_edge.offline.cleaning.workspace import Workspace, open_workspace
from whitener_edge.sdk.loading import ModelInfo
from whitener_edge.sdk.options import ModelOptions, Temporal
from whitener_edge.staging import refuse_same_file

OnProgress = Callable[[float, int], None]  # the share done, and the frames done
OnEstimate = Callable[[int, float], None]  # the frames left for DIP, and their seconds
_FRAMES_PER_FIT = 1000  # one DIP fit takes about as long as this many ordinary frames
_HOW_TO_RESUME = "free some space, and the same command resumes the job"


@dataclass
class Outcome:
    """What a call of `clean` did.

    Attributes:
        info: the model, backend, device and precision that were used.
        frames: how many frames the output holds.
        resumed: how many of those were done by earlier runs.
        skipped: how many files were not pictures, videos or DICOM.
        already_cleaned: input files that were left out because `clean` had made them.
        problems: one message for each thing that the output lacks.
        fitted: how many frames went through DIP.
        diverged: the frames whose DIP fit failed, and which keep the ordinary result.
    """

    info: ModelInfo
    frames: int = 0
    resumed: int = 0
    skipped: int = 0
    already_cleaned: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    fitted: int = 0
    diverged: list[str] = field(default_factory=list)


def clean(
    source: AnyPath,
    target: AnyPath,
    *,
    model: AnyPath = "best",
    backend: str = "auto",
    precision: str = "auto",
    strength: float = 1.0,
    bit_depth: int | None = None,
    temporal: Temporal = True,
    chroma_strength: float | None = None,
    temporal_strength: float = 1.0,
    region: Box | None = None,
    sequence: bool = False,
    enhance: bool = False,
    dip: str | None = None,
    dip_preset: str = "default",
    dip_start: AnyPath | None = None,
    dip_scorer: AnyPath = "dip-stop",
    format: str | None = None,
    report: AnyPath | None = None,
    overwrite: bool = False,
    restart: bool = False,
    progress: OnProgress = lambda share, frames: None,
    on_estimate: OnEstimate = lambda frames, seconds: None,
) -> Outcome:
    """Denoise every frame of a file or a folder. If it is stopped, the same call resumes.

    Args:
        source: a video, a picture, a DICOM file, or a folder of them.
        target: the output, of the same kind.
        model, backend, precision, strength, bit_depth, temporal: as for `Denoiser`.
        chroma_strength, temporal_strength, region: likewise.
        sequence: treat the pictures of each folder as the frames of one video.
        enhance: also brighten dark regions.
        dip: the frames of each study that get Deep Image Prior, such as "all", "worst:20" or
            "10,200-210".
        dip_preset, dip_start, dip_scorer: the `preset`, `start` and `scorer` of `DeepImagePrior`.
        format: for a folder, "png" or "tif" for pictures, or "mkv" or "mp4" for videos.
        report: an HTML file to write, which compares before and after.
        overwrite: allow the output to replace existing files.
        restart: discard the work of an unfinished job.
        progress: is called with the share that is done and the number of frames so far.
        on_estimate: is called once with the number of DIP fits left and their estimated seconds.

    Returns:
        What was done. Check its `problems`: a damaged file does not stop the others.

    Raises:
        ArgumentError: an argument is wrong, or an output would replace an input.
        ExistsError: the output exists, or an unfinished job has other settings.
        NotFoundError, MediaError, FrameError: nothing could be read or written.
        BackendError: the backend cannot run.
    """
    source = Path(checked_path("the input", source))
    target = Path(checked_path("the output", target))
    pages = [Path(checked_path("the report", report))] if report else []
    check_flags(sequence=sequence, enhance=enhance, overwrite=overwrite, restart=restart)
    refuse_same_file(source, target, *pages)
    reports.check_names(pages)
    fits = None
    if dip is not None:
        start = checked_path("dip_start", dip_start) if dip_start else None
        fits = DipSettings(
            FrameChoice.parse(str(dip)), dip_preset, start, checked_path("dip_scorer", dip_scorer)
        )
        require_extra("train", "DIP", "torch")
    elif (dip_preset, dip_start, dip_scorer) != ("default", None, "dip-stop"):
        raise ArgumentError("--dip-preset, --dip-start and --dip-scorer need --dip")
    options = ModelOptions.checked(model, backend, precision, strength, "bgr", bit_depth, temporal)
    blend = Blend(options.strength).changed(
        chroma_strength=chroma_strength, temporal_strength=temporal_strength, region=region
    )
    settings = CleaningSettings(options, blend, bool(enhance), bool(sequence), format, fits)
    plan = plan_for(source, target, format)
    if sequence or fits or pages:
        group_stills(plan, sequence)
    try:
        with open_workspace(plan, target, restart) as job:
            refuse_to_replace_inputs(job.inputs(), [*pages, *map(job.destination_of, plan.tasks)])
            if source.resolve().is_relative_to(target.resolve()):
                refuse_originals_among(map(job.destination_of, plan.tasks))
            if not overwrite:
                job.refuse_to_replace(*pages, settings=settings)
            with job.open_denoiser(settings) as denoiser, settings.open_prior(denoiser) as prior:
                cleaner = FileCleaner(plan, job, settings, denoiser, prior)
                outcome = Outcome(
                    denoiser.info,
                    skipped=plan.skipped,
                    already_cleaned=plan.already_cleaned,
                    problems=[*plan.problems],
                )
                survey = survey_of(plan, job, cleaner, fits.frames) if fits else Survey(0, {})
                cleaner.for_dip = survey.chosen
                run = _CleaningRun(plan, job, cleaner, survey, outcome, bool(pages), progress)
                if prior and (left := run.pixels_to_fit):
                    seconds = prior.seconds_for(sum(left.values()), run.carried_pixels())
                    on_estimate(len(left), seconds)
                run.clean_all()
            if not overwrite:  # again, since hours may have passed
                job.refuse_to_replace(*pages, settings=settings)
            with writing(target):
                job.publish()
            for page in pages:
                reports.write(
                    page, source.resolve().name, job, cleaner.provenance.text, outcome.problems
                )
            job.is_over = True
    except sqlite3.OperationalError as error:
        raise DiskError(f"cannot write {target}: {error}; {_HOW_TO_RESUME}") from error
    except DiskError as error:
        raise DiskError(f"{error}; {_HOW_TO_RESUME}") from error
    return outcome


class _CleaningRun:
    """Stills are cleaned several at a time. Files of many frames are cleaned one at a time."""

    def __init__(
        self,
        plan: CleaningPlan,
        job: Workspace,
        cleaner: FileCleaner,
        survey: Survey,
        outcome: Outcome,
        sampling: bool,
        progress: OnProgress,
    ) -> None:
        self._plan, self._job, self._cleaner, self._outcome = plan, job, cleaner, outcome
        self._sampling, self._progress = sampling, progress
        self._remaining = job.remaining_tasks()
        self._bytes = sum(task.size for task in plan.tasks) or 1
        self._bytes_done = self._bytes - sum(task.size for task in self._remaining)
        self._frames_now = 0
        self._survey = survey
        self._fits = sum(map(len, survey.chosen.values()))
        self.pixels_to_fit = {
            (task.key, number): survey.chosen[task.key][number]
            for task in self._remaining
            if task.key in survey.chosen
            for number in survey.chosen[task.key].keys() - job.journal.fits(task).keys()
        }
        for task, done in job.finished():
            self._count(task, done)

    def carried_pixels(self) -> int:
        """Count the pixels left to fit in frames that follow a fitted frame of the same video."""
        films = {task.key for task in self._remaining if task.kind != "picture"}
        return sum(
            pixels
            for (key, number), pixels in self.pixels_to_fit.items()
            if key in films and follows(number, self._survey.chosen[key])
        )

    def clean_all(self) -> None:
        first_failure: Exception | None = None
        with closing(cleaned_stills(self._plan, self._remaining, self._cleaner)) as stills:
            for task, still in zip(self._remaining, stills, strict=True):
                done = None
                try:
                    done = self._finished(task, still)
                except Exception as error:
                    failure = self._failure_of(task, error)
                    first_failure = first_failure or failure
                self._job.finish(task, done)
                self._bytes_done += task.size
                if done:
                    self._count(task, done)
                    self._progress(self._share(self._bytes_done), self._outcome.frames)
        if first_failure and not self._outcome.frames:
            raise first_failure
        self._outcome.resumed = max(0, self._outcome.frames - self._frames_now)

    def _finished(self, task: Task, still: StillResult) -> Done:
        if isinstance(still, Exception):
            raise still
        if still is None:
            return self._cleaner.clean_sequence(task, partial(self._on_frame, task))
        self._note(task, still[1], is_still=True)
        return still[0]

    def _note(self, task: Task, treated: Treated, is_still: bool) -> None:
        self._frames_now += 1
        if self._sampling:
            reports.offer(self._job.journal, task, treated, is_still)
        if treated.curves is not None:
            fit = Fit(reports.label_of(task, treated.frame, is_still), treated.curves)
            self._job.journal.add_fit(task, treated.frame.number, fit)
            self.pixels_to_fit.pop((task.key, treated.frame.number), None)

    def _share(self, bytes_done: float) -> float:
        plain, fits = max(1, self._survey.frames), _FRAMES_PER_FIT * self._fits
        fitted = fits - _FRAMES_PER_FIT * len(self.pixels_to_fit)
        return (plain * bytes_done / self._bytes + fitted) / (plain + fits)

    def _on_frame(self, task: Task, treated: Treated) -> None:
        self._note(task, treated, is_still=False)
        share = self._share(self._bytes_done + treated.frame.share * task.size)
        try:
            self._progress(share, self._outcome.frames + treated.frame.number + 1)
        except Exception as error:
            raise _CallerError from error

    def _count(self, task: Task, done: Done) -> None:
        self._outcome.frames += len(done.series)
        self._outcome.problems += done.problems
        fits = self._job.journal.fits(task) if task.key in self._survey.chosen else {}
        self._outcome.fitted += len(fits)
        self._outcome.diverged += [
            task.name if done.is_still else f"{task.name}, frame {number + 1}"
            for number, fit in fits.items()
            if any(curve.stop is None for curve in fit.curves)
        ]

    def _failure_of(self, task: Task, error: Exception) -> WhitenerError:
        """Record a file's error. Raise it instead if it would make the other files fail too."""
        if isinstance(error, _CallerError) and error.__cause__:
            raise error.__cause__
        if isinstance(error, DiskError | BackendError | sqlite3.Error | MemoryError):
            raise error
        if not isinstance(error, WhitenerError):
            error = MediaError(f"cannot clean {self._plan.root / task.name}: {first_line(error)}")
        if isinstance(error, NoPictureError):
            self._outcome.skipped += 1
        else:
            self._outcome.problems.append(str(error))
        return error


class _CallerError(Exception):
    """Carries an error of the progress function past the handling of bad files."""
