"""`adapt`: from a device's noisy footage to a gated bundle and a report."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from whitener_edge.arguments import AnyPath, checked_count
from whitener_edge.calibration.footage import footage_files, read_footage, repeated_share
from whitener_edge.export.command import check_target, gated, silent
from whitener_edge.export.precisions import OnStatus
from whitener_edge.export.tracing import traced
from whitener_edge.export.writing import write_bundle
from whitener_edge.networks.edge import EdgeDenoiser
from whitener_edge.noise.device import DeviceNoise
from whitener_edge.noise.noisy_frames import NoisyFrames, all_grey
from whitener_edge.runtime.manifest import Manifest
from whitener_edge.staging import refuse_same_file, refuse_to_replace, staged
from whitener_edge.training.adaptation.check import Verdict, judge
from whitener_edge.training.adaptation.choice import choose
from whitener_edge.training.adaptation.examples import scenes_for
from whitener_edge.training.adaptation.report import report_page
from whitener_edge.training.checkpoint import TrainingProgress, from_weights, pictures_checksum
from whitener_edge.training.loop import Budget, train
from whitener_edge.training.recipes.edge import EdgeObjective
from whitener_edge.training.run import checkpoint_of, record, starting_point

_FEWEST_FRAMES = 3
_LEARNING_RATE = 1.2e-3
# The name, share of the budget and share of unshrunk footage. The starting model may leave much
# of the noise, so the footage is denoised again by the one that has met it.
_STAGES = ((".first", 0.15, 0.0), ("", 0.85, 0.35))


@dataclass(frozen=True)
class Adaptation:
    """The result of `adapt`.

    Attributes:
        verdict: the comparison with the starting model. Unless its `is_gain` is true, the bundle
            holds the starting model.
        noise: the measured noise.
        repeated_share: the share of frames that only repeat the previous one.
        manifest: the bundle's manifest, which includes the gate's results.
        report: the path of the HTML report.
    """

    verdict: Verdict
    noise: DeviceNoise
    repeated_share: float
    manifest: Manifest
    report: Path


def adapt(
    footage: AnyPath,
    out: AnyPath,
    *,
    minutes: float = 5,
    steps: int | None = None,
    start: AnyPath = "fast",
    seed: int = 0,
    overwrite: bool = False,
    report: OnStatus = silent,
) -> Adaptation:
    """Fine-tune a denoiser to one device's noise. If it is stopped, the same call resumes.

    Args:
        footage: a video, a DICOM file or a folder, from one device.
        out: the bundle's folder. The report is written beside it, as `out`.report.html.
        minutes: the training time. Measuring, checking and calibrating take extra time.
        steps: stop after this many steps, which makes a run repeatable.
        start: a shipped name, a bundle or a checkpoint of the edge network.
        seed: seeds the training examples.
        overwrite: allow `out` and the report to replace existing files.
        report: is called with the share that is done, if known, and a short text.

    Returns:
        The verdict, the measured noise, and where the report is.

    Raises:
        ExportError, TrainingError: the footage is unusable, or the gate fails.
        ExistsError: `out` or the report exists.
    """
    source, target, budget = Path(footage), Path(out), Budget(minutes, steps)
    # Beside the bundle: the report shows patients, and the bundle goes into devices.
    page = target.resolve().with_name(f"{target.resolve().name}.report.html")
    check_target(target, source, start, overwrite=overwrite)
    refuse_same_file(source, page)
    if not overwrite:
        refuse_to_replace(page)
    checked_count("the seed", seed, 0)
    first, earlier = starting_point(os.fspath(start), EdgeDenoiser)

    report(None, "measuring the noise")
    chosen, repeats = read_footage(source, _FEWEST_FRAMES), repeated_share(source)
    every = [*chosen.for_calibration, *chosen.held_out]
    frames = NoisyFrames.of(every, all_grey(every))
    seen = len(chosen.for_calibration)
    tuned, stages = _fine_tuned(first, frames, seen, budget, seed, target, report)

    report(None, "checking on held-out frames")
    held_out, source_for = range(seen, len(every)), cache(lambda network: traced(network, {}))
    tried, verdict, graphs = choose(
        first,
        tuned,
        judge=lambda network: judge(first, network, frames, held_out),
        gate=lambda network: gated(source_for(network), chosen, report=report),
    )
    tuning = record("adapt", seen, seed, *stages) | {"started_from": earlier}
    training = (tuning if verdict.is_gain else earlier) | {"adapt_check": str(verdict)}
    kept = replace(source_for(tried if verdict.is_gain else first), training=training)
    files = footage_files(source)
    with staged(page, overwrite, files) as partial_page, staged(target, overwrite, files) as folder:
        manifest = write_bundle(folder, kept, graphs)
        text = report_page(
            target.name, frames, held_out, repeats, (first, tried), verdict, manifest,
            Path(start).name, tuning,
        )  # fmt: skip
        partial_page.write_text(text, encoding="utf-8")
    for name, *_ in _STAGES:
        checkpoint_of(target, name).unlink()
    return Adaptation(verdict, frames.noise, repeats, manifest, page)


def is_under_way(out: Path) -> bool:
    return checkpoint_of(out, _STAGES[0][0]).exists()


def _fine_tuned(
    start: EdgeDenoiser,
    frames: NoisyFrames,
    seen: int,
    budget: Budget,
    seed: int,
    out: Path,
    report: OnStatus,
) -> tuple[EdgeDenoiser, Sequence[TrainingProgress]]:
    stages: list[TrainingProgress] = []
    network, done = start, 0.0
    # Named by the footage, since the denoised frames may round otherwise on a resume.
    checksum = pictures_checksum(frames.frames)
    identity = f"adapting to {seen} frames ({checksum:08x}), {from_weights(start.add.weight)}"
    for name, share, unshrunk in _STAGES:
        scenes = scenes_for(frames.noise, frames.frames[:seen], network, unshrunk, seed)
        objective = EdgeObjective(scenes, seed + len(stages), network, _LEARNING_RATE)
        objective.identity = identity

        def show(
            spent: float, now: TrainingProgress, done: float = done, share: float = share
        ) -> None:
            report(done + share * spent, f"fine-tuning on {now.device}, loss {now.loss:.3f}")

        part = budget.part(share)
        stages.append(train(objective, part, seed + len(stages), checkpoint_of(out, name), show))
        network, done = objective.trained(), done + share
    return network, stages
