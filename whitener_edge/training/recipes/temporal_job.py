"""`train temporal` from end to end: clean pictures in, a temporal model's bundle out."""

from pathlib import Path

import numpy as np

from whitener_edge.arrays import to_uint8
from whitener_edge.export.command import check_target, write_gated
from whitener_edge.export.tracing import source_of
from whitener_edge.metrics import psnr
from whitener_edge.networks.temporal import TemporalTrust
from whitener_edge.sdk.denoiser import Denoiser
from whitener_edge.staging import staged
from whitener_edge.synthesis.clips import draw_clip
from whitener_edge.synthesis.scenes import Scenes, camera_scenes
from whitener_edge.training.data.clean_pictures import read_clean_pictures
from whitener_edge.training.loop import Budget, train
from whitener_edge.training.recipes.temporal import METHOD, TemporalRecipe
from whitener_edge.training.run import Report, checkpoint_of, record, starting_point

_SIDE, _FRAMES, _MOST_CLIPS = 192, 8, 64


def train_temporal(
    data: Path,
    out: Path,
    budget: Budget,
    seed: int,
    start: str | None,
    learning_rate: float | None,
    overwrite: bool,
    report: Report,
) -> dict[str, float]:
    """Train, export, and return the PSNR of `fast` on clips of held-out pictures."""
    check_target(out, data, overwrite=overwrite)
    network, earlier = starting_point(start, TemporalTrust) if start else (None, {})
    seen, held_out = read_clean_pictures(data)
    recipe = TemporalRecipe(camera_scenes(seen, seed), seed, network, learning_rate)
    progress = train(recipe, budget, seed, checkpoint_of(out), report, METHOD)
    training = record("temporal", len(seen), seed, progress)
    if start:
        training["started_from"] = earlier
    with staged(out, overwrite, [data]) as folder:
        write_gated(source_of(recipe.network, training), folder, None)
    return _scores(out, camera_scenes(held_out, seed + 1), seed + 1) if held_out else {}


def _scores(bundle: Path, scenes: Scenes, seed: int) -> dict[str, float]:
    rng, scores = np.random.default_rng([seed, 2]), []
    with Denoiser(temporal=bundle) as denoise:
        for _ in range(min(_MOST_CLIPS, 4 * len(scenes.pictures))):
            stream = denoise.stream()
            for frame in draw_clip(scenes, rng, _SIDE, _FRAMES):
                noisy, clean = to_uint8(frame.noisy), to_uint8(frame.clean)
                scores.append(
                    [psnr(each, clean) for each in (noisy, denoise(noisy), stream(noisy))]
                )
    means = np.mean(scores, 0)
    return dict(zip(("noisy", "single frames", "stream"), means.tolist(), strict=True))
