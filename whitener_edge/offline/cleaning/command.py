"""`clean`: it plans the job, cleans each file, and publishes the output."""

import sqlite3
import uuid
from pathlib import Path
from typing import NamedTuple

from whitener_edge.arguments import AnyPath, check_flags, checked_count, checked_path
from whitener_edge.errors import ArgumentError, DiskError, writing
from whitener_edge.extras import require_extra
from whitener_edge.frames.blend import Blend, Box
from whitener_edge.media.listing import LEDGER_NAME
from whitener_edge.offline.cleaning.archive.assignment import Assignment
from whitener_edge.offline.cleaning.archive.crew_choice import open_crew
from whitener_edge.offline.cleaning.archive.ledger import recorded_inputs
from whitener_edge.offline.cleaning.archive.run import ArchiveRun
from whitener_edge.offline.cleaning.archive.tally import OnProgress
from whitener_edge.offline.cleaning.archive.units import units_of
from whitener_edge.offline.cleaning.dip.choice import FrameChoice
from whitener_edge.offline.cleaning.dip.stage import OnEstimate
from whitener_edge.offline.cleaning.originals import (
    refuse_originals_among,
    refuse_to_replace_inputs,
)
from whitener_edge.offline.cleaning.outcome import Outcome, outcome_of
from whitener_edge.offline.cleaning.plan import group_stills, plan_for
from whitener_edge.offline.cleaning.reporting.page import write_report
from whitener_edge.offline.cleaning.reporting.table import FrameTable
from whitener_edge.offline.cleaning.treatment import CleaningSettings, DipSettings
from whitener_edge.offline.cleaning.workspace import open_workspace
from whitener_edge.sdk.options import ModelOptions, Temporal
from whitener_edge.staging import check_page, refuse_same_file

_HOW_TO_RESUME = "free some space, and the same command resumes the job"


class _CleanRequest(NamedTuple):
    """The checked arguments of `clean`."""

    source: Path
    target: Path
    settings: CleaningSettings
    report: Path | None
    table: Path | None
    jobs: int | None
    scheduler: str | None
    overwrite: bool
    restart: bool
    dry_run: bool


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
    table: AnyPath | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    restart: bool = False,
    dry_run: bool = False,
    progress: OnProgress = lambda share, frames: None,
    on_estimate: OnEstimate = lambda frames, seconds: None,
) -> Outcome:
    """Denoise every frame of a file or a folder. If it is stopped, the same call resumes.

    For a folder, a later call cleans only the files that are new or changed.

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
        table: a CSV file to write, with a row for each frame.
        jobs: how many processes clean at once. The default suits the machine and the input.
        scheduler: the address of a Dask scheduler, whose workers do the work instead.
        overwrite: allow the output to replace existing files, such as those of other settings.
        restart: discard the work of an unfinished job. With `overwrite`, clean every file again.
        dry_run: write nothing. The outcome's `planned` says what would be cleaned.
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
    report = Path(checked_path("the report", report)) if report else None
    table = Path(checked_path("the table", table)) if table else None
    check_flags(
        sequence=sequence, enhance=enhance, overwrite=overwrite, restart=restart, dry_run=dry_run
    )
    jobs = checked_count("--jobs", jobs, 1)
    if scheduler is not None:
        scheduler = checked_path("the scheduler", scheduler, "an address")
        if jobs:
            raise ArgumentError("give --jobs or --scheduler, not both")
    refuse_same_file(source, target, *filter(None, (report, table)))
    check_page(report, "report", ".html", ".htm")
    check_page(table, "table", ".csv")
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
    request = _CleanRequest(
        source, target, settings, report, table, jobs, scheduler, overwrite, restart, dry_run
    )
    try:
        return _run(request, progress, on_estimate)
    except sqlite3.OperationalError as error:
        raise DiskError(f"cannot write {target}: {error}; {_HOW_TO_RESUME}") from error
    except DiskError as error:
        raise DiskError(f"{error}; {_HOW_TO_RESUME}") from error


def _run(request: _CleanRequest, progress: OnProgress, on_estimate: OnEstimate) -> Outcome:
    source, target, settings, report, table, jobs, scheduler, overwrite, restart, dry_run = request
    plan = plan_for(source, target, settings.format, recorded_inputs(target / LEDGER_NAME))
    pages, run_name = [each for each in (report, table) if each], uuid.uuid4().hex
    if settings.sequence or settings.dip or pages:
        group_stills(plan, settings.sequence)
    with open_workspace(plan, target, run_name, restart, dry_run) as job:
        refuse_to_replace_inputs(job.inputs(), [*pages, *job.destinations()])
        if source.resolve().is_relative_to(target.resolve()):
            refuse_originals_among(job.destinations())
        judge = job.judge(settings, overwrite)
        states = judge.states(use_staged=not restart, redo_all=restart and overwrite)
        if not overwrite:
            job.refuse_foreign_target(states)
            job.refuse_foreign_pages(pages)
        chosen = None if restart else job.earlier_choice(settings)
        if dry_run:
            with settings.open_denoiser() as denoiser:
                return outcome_of(denoiser.info, plan, states, {})

        frame_table = FrameTable(plan, job, states) if table else None
        to_measure = frame_table.sizes() if frame_table else []
        sizes = [unit.size for unit in units_of(plan, states.to_do, {})]
        assignment = Assignment(
            run_name, plan.root, job.folder, settings, settings.identity, chosen
        )
        with open_crew(assignment, jobs, scheduler, max(sizes, to_measure, key=sum)) as crew:
            run = ArchiveRun(plan, job, states, crew, progress)
            info = run.choose_backend()
            job.begin(settings, info)
            run.clean_all(on_estimate, later_weight=sum(to_measure))
            if run.failures and not (states.staged or states.current or states.kept):
                raise next(iter(run.failures.values()))
            with writing(target):
                job.publish(states, judge, run.facts)
            job.ledger.store("surveys", run.new_surveys)
            if not overwrite:  # again, since hours may have passed
                job.refuse_foreign_pages(pages)
            outcome = outcome_of(info, plan, states, run.failures)
            outcome.resumed, outcome.workers = min(run.resumed, outcome.frames), crew.size
            if table and frame_table:
                outcome.problems += frame_table.write(table, crew, run.tally, run.failures)
            if report:
                write_report(report, source.resolve().name, plan, job, states, run.failures, crew)
        job.end(states, run.has_lost_workers)
    return outcome
