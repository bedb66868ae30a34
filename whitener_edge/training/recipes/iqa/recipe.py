"""`train iqa`: from clean pictures to a scorer's bundle."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file

from whitener_edge.errors import TrainingError, first_line
from whitener_edge.export.tracing import traced
from whitener_edge.extras import require_extra
from whitener_edge.metrics import rank_correlation
from whitener_edge.networks.devices import learning_device
from whitener_edge.networks.iqa import MobileNetIqa
from whitener_edge.runtime.runners.scorer import BIN_SCORES
from whitener_edge.synthesis.scenes import camera_scenes
from whitener_edge.training.checkpoint import from_weights, pictures_checksum
from whitener_edge.training.data.clean_pictures import read_clean_pictures
from whitener_edge.training.data.guides import draw_guided
from whitener_edge.training.recipes.iqa.examples import draw_versions, trajectories
from whitener_edge.training.recipes.iqa.objective import METHOD, ScorerObjective
from whitener_edge.training.run import Recipe, Stage, Training, TrainingRun, write_gated

IMAGENET = "timm/mobilenetv3_small_100.lamb_in1k"
_HEAD_SHARE = 0.03  # of the budget
_FITS_PER_PICTURE, _MOST_FITS = 4, {"cpu": 400, "cuda": 1000}
_SCENES_CHECKED = 256


class IqaRecipe(Recipe):
    name, score_name = "iqa", "Correlation with PSNR"

    def __init__(self, run: TrainingRun) -> None:
        super().__init__(run)
        self._seen, self._held_out = read_clean_pictures(run.data)
        self.pictures, self.notes["started_from"] = len(self._seen), IMAGENET
        torch.manual_seed(run.seed)
        self._network = self.start_network(MobileNetIqa) or from_imagenet()

    def stages(self) -> Iterator[Stage]:
        run, seen, network = self.run, self._seen, self._network
        run.report(None, "drawing examples")
        scenes, rng = camera_scenes(seen, run.seed), np.random.default_rng([run.seed, 3])
        count = min(_FITS_PER_PICTURE * len(seen), _MOST_FITS[learning_device().type])
        fitted = [draw_guided(scenes, rng) for _ in range(count)]
        fits = trajectories(
            fitted, lambda done: run.report(None, f"fitting DIP to them: {done:.0%}")
        )
        batch = partial(draw_versions, scenes, list(zip(fitted, fits, strict=True)))
        identity = f"iqa ({pictures_checksum(seen):08x}), {from_weights(network.stem.conv.weight)}"
        rate = 1e-3 if run.learning_rate is None else run.learning_rate
        # The new head learns alone first, since its random gradients would spoil the features.
        stages = ((".head", network.head, _HEAD_SHARE), ("", network, 1 - _HEAD_SHARE))
        for name, part, share in stages:
            objective = ScorerObjective(network, [part], batch, identity + name, rate)
            yield Stage(objective, METHOD, name, share)

    def export(self, folder: Path, training: Training) -> None:
        write_gated(traced(self._network, training), folder, None, "fp32")

    @torch.no_grad()
    def scores(self) -> dict[str, float]:
        if not self._held_out:
            return {}
        seed = self.run.seed + 1
        scenes, rng = camera_scenes(self._held_out, seed), np.random.default_rng(seed)
        crops, labels = draw_versions(scenes, [], rng, _SCENES_CHECKED)
        shares = np.array([self._network(torch.from_numpy(scene)) for scene in crops])
        return {
            "rank": rank_correlation((shares @ BIN_SCORES).ravel(), (labels @ BIN_SCORES).ravel())
        }


def from_imagenet(emphasis: float = 1) -> MobileNetIqa:
    require_extra("train", "downloading the ImageNet weights", "huggingface_hub")
    from huggingface_hub import hf_hub_download

    try:
        published = load_file(hf_hub_download(IMAGENET, "model.safetensors"))
    except Exception as error:  # includes the errors of the HTTP library
        raise TrainingError(
            f"cannot download the ImageNet weights {IMAGENET} ({first_line(error)}); "
            "with no network, pass --start iqa"
        ) from error
    network = MobileNetIqa(emphasis)
    network.load_imagenet(published)
    return network
