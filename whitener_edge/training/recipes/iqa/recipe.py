"""`train iqa` from end to end: clean pictures in, a scorer's bundle out."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file

from whitener_edge.arrays import Array
from whitener_edge.errors import TrainingError, first_line
from whitener_edge.export.command import check_target, write_gated
from whitener_edge.export.precisions import Report as Status
from whitener_edge.export.tracing import source_of
from whitener_edge.metrics import rank_correlation
from whitener_edge.networks.devices import learning_device
from whitener_edge.networks.iqa import MobileNetIqa
from whitener_edge.runtime.runners.scorer import BIN_SCORES
from whitener_edge.staging import staged
from whitener_edge.synthesis.scenes import camera_scenes
from whitener_edge.training.checkpoint import from_weights, pictures_checksum
from whitener_edge.training.data.clean_pictures import read_clean_pictures
from whitener_edge.training.data.guides import draw_guided
from whitener_edge.training.loop import Budget, train
from whitener_edge.training.recipes.iqa.examples import draw_versions, trajectories
from whitener_edge.training.recipes.iqa.objective import METHOD, IqaRecipe
from whitener_edge.training.run import Report, checkpoint_of, record, starting_point

IMAGENET = "timm/mobilenetv3_small_100.lamb_in1k"
_HEAD_SHARE = 0.03  # of the budget
_FITS_PER_PICTURE, _MOST_FITS = 4, {"cpu": 400, "cuda": 1000}
_SCENES_CHECKED = 256


def train_iqa(
    data: Path,
    out: Path,
    budget: Budget,
    seed: int,
    start: str | None,
    learning_rate: float | None,
    overwrite: bool,
    report: Report,
    status: Status,
) -> dict[str, float]:
    """Train, export in FP32, and return the rank correlation on held-out pictures."""
    check_target(out, data, overwrite=overwrite)
    seen, held_out = read_clean_pictures(data)
    torch.manual_seed(seed)
    network, earlier = starting_point(start, MobileNetIqa) if start else (from_imagenet(), IMAGENET)
    status(None, "drawing examples")
    scenes, rng = camera_scenes(seen, seed), np.random.default_rng([seed, 3])
    count = min(_FITS_PER_PICTURE * len(seen), _MOST_FITS[learning_device().type])
    fitted = [draw_guided(scenes, rng) for _ in range(count)]
    fits = trajectories(fitted, lambda share: status(None, f"fitting DIP to them: {share:.0%}"))

    batch = partial(draw_versions, scenes, list(zip(fitted, fits, strict=True)))
    identity = f"iqa ({pictures_checksum(seen):08x}), {from_weights(network.stem.conv.weight)}"
    stages = []
    # First the new head alone, whose random gradients would spoil the features.
    for name, part, share in ((".head", network.head, _HEAD_SHARE), ("", network, 1 - _HEAD_SHARE)):
        rate = 1e-3 if learning_rate is None else learning_rate
        recipe = IqaRecipe(network, [part], batch, identity + name, rate)
        stages.append(
            train(recipe, budget.part(share), seed, checkpoint_of(out, name), report, METHOD)
        )

    training = record("iqa", len(seen), seed, *stages) | {"started_from": earlier}
    status(None, "writing the bundle")
    with staged(out, overwrite, [data]) as folder:
        write_gated(source_of(network, training), folder, None, "fp32")
    return _ranks(network, held_out, seed + 1) if held_out else {}


def from_imagenet(emphasis: float = 1) -> MobileNetIqa:
    from huggingface_hub import hf_hub_download

    try:
        published = load_file(hf_hub_download(IMAGENET, "model.safetensors"))
    except Exception as error:  # its HTTP library's too
        raise TrainingError(
            f"cannot download the ImageNet weights {IMAGENET} ({first_line(error)}); "
            "with no network, pass --start iqa"
        ) from error
    network = MobileNetIqa(emphasis)
    network.load_imagenet(published)
    return network


@torch.no_grad()
def _ranks(network: MobileNetIqa, pictures: Sequence[Array], seed: int) -> dict[str, float]:
    scenes, rng = camera_scenes(pictures, seed), np.random.default_rng(seed)
    crops, labels = draw_versions(scenes, [], rng, _SCENES_CHECKED)
    shares = np.array([network(torch.from_numpy(scene)) for scene in crops])
    return {"rank": rank_correlation((shares @ BIN_SCORES).ravel(), (labels @ BIN_SCORES).ravel())}
