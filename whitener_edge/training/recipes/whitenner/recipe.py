"""`train whitenner`: from noisy footage to a bundle."""

from collections import defaultdict
from pathlib import Path

import torch

from whitener_edge.arrays import Array
from whitener_edge.calibration.footage import footage_files, read_files
from whitener_edge.errors import ArgumentError
from whitener_edge.export.tracing import traced
from whitener_edge.extras import require_extra
from whitener_edge.networks.whitenner import WhiteNNer
from whitener_edge.noise.noisy_frames import NoisyFrames, all_grey
from whitener_edge.training.recipes.whitenner.objective import PRESETS, WhitennerObjective
from whitener_edge.training.run import Recipe, Stage, Training, TrainingRun, write_gated

_MOST_BYTES = 400 << 20  # of frames


class WhitennerRecipe(Recipe):
    name = "whitenner"

    def __init__(self, run: TrainingRun) -> None:
        super().__init__(run)
        if run.start and (run.width or run.latents):
            raise ArgumentError("--start sets the network's size; leave out --width and --latents")
        self.notes["preset"] = preset_name = run.preset or "default"
        preset = PRESETS[preset_name]
        if preset.terms.piecewise_constant:
            require_extra("train", "the paper preset", "skimage")
        start, groups = self.start_network(WhiteNNer), _frames_by_subfolder(run.data)
        self.pictures, grey = sum(map(len, groups)), all(map(all_grey, groups))
        if start and start.shape.colours == 1 and not grey:
            raise ArgumentError(f"{run.start} is a grey network, but {run.data} is in colour")
        torch.manual_seed(run.seed)
        network = start or WhiteNNer(preset.shape(1 if grey else 3, run.width, run.latents or 2))
        devices = [NoisyFrames.of(frames, network.shape.colours == 1) for frames in groups]
        rate = preset.learning_rate if run.learning_rate is None else run.learning_rate
        self.stage = Stage(WhitennerObjective(devices, network, preset.terms, rate), preset.method)

    def export(self, folder: Path, training: Training) -> None:
        """The bundle has only FP32. `export` adds the other precisions."""
        write_gated(traced(self.stage.objective.network, training), folder, None, "fp32")


def _frames_by_subfolder(data: Path) -> list[list[Array]]:
    """Each subfolder may come from another device, so its noise is measured separately."""
    files = defaultdict(list)
    for file in footage_files(data):
        inside = file.relative_to(data).parts
        files[data / inside[0] if len(inside) > 1 else data].append(file)
    found = (
        read_files(group, str(folder), 1, _MOST_BYTES // len(files))
        for folder, group in files.items()
    )
    return [[*each.for_calibration, *each.held_out] for each in found]
