"""`train whitenner` from end to end: noisy footage in, a bundle out."""

from collections import defaultdict
from pathlib import Path

import torch

from whitener_edge.arrays import Array
from whitener_edge.calibration.footage import footage_files, read_files
from whitener_edge.errors import ArgumentError
from whitener_edge.export.command import check_target, write_gated
from whitener_edge.export.tracing import source_of
from whitener_edge.networks.whitenner import WhiteNNer
from whitener_edge.noise.noisy_frames import NoisyFrames, all_grey
from whitener_edge.staging import staged
from whitener_edge.training.loop import Budget, train
from whitener_edge.training.recipes.whitenner.objective import PRESETS, WhitennerRecipe
from whitener_edge.training.run import Report, checkpoint_of, record, starting_point

_MOST_BYTES = 400 << 20  # of frames


def train_whitenner(
    data: Path,
    out: Path,
    budget: Budget,
    seed: int,
    start: str | None,
    learning_rate: float | None,
    overwrite: bool,
    report: Report,
    preset_name: str = "default",
    width: int | None = None,
    latents: int | None = None,
) -> None:
    """The bundle is in FP32. `export` adds the other precisions."""
    check_target(out, data, overwrite=overwrite)
    if start and (width or latents):
        raise ArgumentError("--start sets the network's size; leave out --width and --latents")
    network, earlier = starting_point(start, WhiteNNer) if start else (None, {})
    groups = _frames_by_subfolder(data)
    grey = all(map(all_grey, groups))
    if network and network.shape.colours == 1 and not grey:
        raise ArgumentError(f"{start} is a grey network, and {data} is in colour")
    preset = PRESETS[preset_name]
    torch.manual_seed(seed)
    network = network or WhiteNNer(preset.shape(1 if grey else 3, width, latents or 2))
    devices = [NoisyFrames.of(frames, network.shape.colours == 1) for frames in groups]

    rate = preset.learning_rate if learning_rate is None else learning_rate
    recipe = WhitennerRecipe(devices, network, preset.terms, rate)
    progress = train(recipe, budget, seed, checkpoint_of(out), report, preset.method)
    training = record("whitenner", sum(map(len, groups)), seed, progress) | {"preset": preset_name}
    if start:
        training["started_from"] = earlier
    with staged(out, overwrite, [data]) as folder:
        write_gated(source_of(network, training), folder, None, "fp32")


def _frames_by_subfolder(data: Path) -> list[list[Array]]:
    """Each subfolder may hold another device, whose noise is measured apart."""
    files = defaultdict(list)
    for file in footage_files(data):
        inside = file.relative_to(data).parts
        files[data / inside[0] if len(inside) > 1 else data].append(file)
    found = (
        read_files(group, str(folder), 1, _MOST_BYTES // len(files))
        for folder, group in files.items()
    )
    return [[*each.for_calibration, *each.held_out] for each in found]
