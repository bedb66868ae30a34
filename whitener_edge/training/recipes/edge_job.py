"""`train edge` from end to end: pictures in, a bundle out."""

from pathlib import Path

import numpy as np

from whitener_edge.arrays import to_uint8
from whitener_edge.calibration.footage import Footage
from whitener_edge.errors import ArgumentError
from whitener_edge.export.command import write_gated
from whitener_edge.export.tracing import source_of
from whitener_edge.metrics import psnr
from whitener_edge.networks.edge import EdgeDenoiser
from whitener_edge.sdk.denoiser import Denoiser
from whitener_edge.staging import refuse_to_replace, staged
from whitener_edge.synthesis.example import Example
from whitener_edge.synthesis.scenes import Scenes, camera_scenes
from whitener_edge.training.data.clean_pictures import read_clean_pictures
from whitener_edge.training.loop import Budget, train
from whitener_edge.training.recipes.edge import EdgeRecipe
from whitener_edge.training.run import Report, checkpoint_of, record, starting_point

_EXAMPLE_SIDE = 128
_MOST_EXAMPLES = 192


def train_edge(
    data: Path,
    out: Path,
    budget: Budget,
    seed: int,
    start: str | None,
    learning_rate: float | None,
    overwrite: bool,
    report: Report,
    large: bool = False,
) -> dict[str, float]:
    """Train, export and return the PSNR on held-out pictures: noisy, and at each precision."""
    if not overwrite:
        refuse_to_replace(out)
    if start and large:
        raise ArgumentError("--start sets the network's size; leave out --large")
    network, earlier = starting_point(start, EdgeDenoiser) if start else (None, {})
    seen, held_out = read_clean_pictures(data)

    scenes = camera_scenes(seen, seed)
    recipe = EdgeRecipe(scenes, seed, network, learning_rate, large)
    progress = train(recipe, budget, seed, checkpoint_of(out), report)
    training = record("edge", len(seen), seed, progress)
    if start:
        training["started_from"] = earlier
    noisy = [to_uint8(example.noisy) for example in _examples(scenes, seed)]
    gated = len(noisy) // 8
    footage = Footage(noisy[gated:], noisy[:gated], len(noisy), noisy[0])
    with staged(out, overwrite, [data]) as folder:
        write_gated(source_of(recipe.trained(), training), folder, footage)
    return _scores(out, _examples(Scenes(held_out, seed + 1), seed + 1)) if held_out else {}


def _examples(scenes: Scenes, seed: int) -> list[Example]:
    rng, pictures = np.random.default_rng([seed, 2]), scenes.pictures
    return [scenes.draw(rng, _EXAMPLE_SIDE) for _ in range(min(_MOST_EXAMPLES, 8 * len(pictures)))]


def _scores(bundle: Path, examples: list[Example]) -> dict[str, float]:
    pairs = [(to_uint8(example.noisy), to_uint8(example.clean)) for example in examples]
    pairs = [(noisy, clean) for noisy, clean in pairs if (noisy != clean).any()]
    scores = {"noisy": float(np.mean([psnr(*pair) for pair in pairs]))}
    for precision in ("fp32", "int8"):
        with Denoiser(bundle, "onnxruntime", precision, temporal=False) as denoise:
            scores[precision] = float(
                np.mean([psnr(denoise(noisy), clean) for noisy, clean in pairs])
            )
    return scores
