"""What a call of `clean` did."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from whitener_edge.errors import WhitenerError
from whitener_edge.media.base import NoPictureError
from whitener_edge.offline.cleaning.archive.states import FileStates
from whitener_edge.offline.cleaning.plan import CleaningPlan
from whitener_edge.sdk.loading import ModelInfo


@dataclass
class Outcome:
    """What a call of `clean` did. Files are named as they are within the input's folder.

    Attributes:
        info: the model, backend, device and precision that were used.
        frames: how many frames the output holds, without those of `outdated` files.
        resumed: how many of those were done by earlier runs.
        skipped: how many files were not pictures, videos or DICOM.
        already_cleaned: input files that were left out because `clean` had made them.
        problems: one message for each damaged, failed or outdated file.
        fitted: how many frames went through DIP.
        diverged: the frames whose DIP fit failed, and which keep the ordinary result.
        skipped_names: the files that `skipped` counts.
        planned: the files that needed cleaning, each with "new", "changed" or "outdated".
        unchanged: how many files had an output that was up to date.
        outdated: the files whose output is from other settings, or was changed, and was kept.
        workers: how many workers the job had.
    """

    info: ModelInfo
    frames: int = 0
    resumed: int = 0
    skipped: int = 0
    already_cleaned: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    fitted: int = 0
    diverged: list[str] = field(default_factory=list)
    skipped_names: list[str] = field(default_factory=list)
    planned: dict[str, str] = field(default_factory=dict)
    unchanged: int = 0
    outdated: list[str] = field(default_factory=list)
    workers: int = 1


def outcome_of(
    info: ModelInfo, plan: CleaningPlan, states: FileStates, failures: Mapping[str, WhitenerError]
) -> Outcome:
    outcome = Outcome(
        info,
        already_cleaned=plan.already_cleaned,
        problems=[*plan.problems],
        skipped_names=[*plan.skipped],
        planned=states.to_do,
        unchanged=len(states.current),
    )
    for task in plan.tasks:
        name = task.name
        if record := states.record_of(task):
            outcome.frames += record.frames
            outcome.fitted += len(record.fitted)
            outcome.problems += [
                f"{plan.root / name}{each.removeprefix(name)}" if each.startswith(name) else each
                for each in record.problems
            ]
            outcome.diverged += [
                name if record.is_still else f"{name}, frame {n + 1}" for n in record.diverged
            ]
        elif isinstance(failures.get(name), NoPictureError):
            outcome.skipped_names.append(name)
        elif name in failures:
            outcome.problems.append(str(failures[name]))
        elif name in states.kept:
            outcome.outdated.append(name)
            outcome.problems.append(kept_message(task.output, states.kept[name]))
    outcome.skipped = len(outcome.skipped_names)
    return outcome


def kept_message(output: str, obstacle: str) -> str:
    return f"the output {output} {obstacle}, and is kept; pass --overwrite to replace it"
