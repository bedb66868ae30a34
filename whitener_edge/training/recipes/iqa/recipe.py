"""`train iqa` and `train dip-stop`: from clean pictures to a scorer's bundle."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import nn

from whitener_edge.arrays import Array
from whitener_edge.errors import TrainingError, first_line
from whitener_edge.export.tracing import traced
from whitener_edge.extras import require_extra
from whitener_edge.metrics import rank_correlation
from whitener_edge.networks.devices import learning_device
from whitener_edge.networks.iqa import MobileNetIqa
from whitener_edge.runtime.runners.scorer import BIN_SCORES, pooled_score
from whitener_edge.synthesis.scenes import camera_scenes
from whitener_edge.training.checkpoint import from_weights, pictures_checksum
from whitener_edge.training.data.clean_pictures import read_clean_pictures
from whitener_edge.training.data.guides import draw_guided
from whitener_edge.training.loop import Draw
from whitener_edge.training.recipes.iqa.fit_examples import draw_versions, trajectories
from whitener_edge.training.recipes.iqa.frame_examples import draw_frames, frame_scenes
from whitener_edge.training.recipes.iqa.objective import METHOD, ScorerObjective
from whitener_edge.training.run import Recipe, Stage, Training, TrainingRun, write_gated
from whitener_edge.training.soap import Soap

IMAGENET = "timm/mobilenetv3_small_100.lamb_in1k"
_FITS_PER_PICTURE, _MOST_FITS = 4, {"cpu": 400, "cuda": 1000}
_SCENES_CHECKED = 256


class _ScorerRecipe(Recipe):
    score_name = "Correlation with the labels"
    job_name: str  # identifies its checkpoints
    method = METHOD
    head_share = 0.03  # of the budget
    head_rate_factor, default_rate = 1, 1e-3

    def __init__(self, run: TrainingRun) -> None:
        super().__init__(run)
        self._seen, self._held_out = read_clean_pictures(run.data)
        self.pictures, self.notes["started_from"] = len(self._seen), IMAGENET
        torch.manual_seed(run.seed)
        self._network = self.start_network(MobileNetIqa) or from_imagenet()

    @abstractmethod
    def _examples(self, pictures: Sequence[Array], seed: int, for_training: bool) -> Draw: ...

    def stages(self) -> Iterator[Stage]:
        run, network = self.run, self._network
        run.report(None, "drawing examples")
        batch = self._examples(self._seen, run.seed, for_training=True)
        start = from_weights(network.stem.conv.weight)
        identity = f"{self.job_name} ({pictures_checksum(self._seen):08x}), {start}"
        rate = self.default_rate if run.learning_rate is None else run.learning_rate
        # The new head learns alone first, since its random gradients would spoil the features.
        head = nn.ModuleList(filter(None, (network.head, network.sharpness)))
        for name, part, share, factor in (
            (".head", head, self.head_share, self.head_rate_factor),
            ("", network, 1 - self.head_share, 1),
        ):
            objective = ScorerObjective(network, part, batch, identity + name, rate * factor)
            yield Stage(objective, self.method, name, share)

    def export(self, folder: Path, training: Training) -> None:
        write_gated(traced(self._network, training), folder, None, "fp32")

    @torch.no_grad()
    def scores(self) -> dict[str, float]:
        if not self._held_out:
            return {}
        seed = self.run.seed + 1
        draw = self._examples(self._held_out, seed, for_training=False)
        crops, labels = draw(np.random.default_rng(seed), _SCENES_CHECKED)
        frames = torch.from_numpy(crops).flatten(0, 1)
        scores = [pooled_score(self._network(frame).numpy()) for frame in frames]
        return {"rank": rank_correlation(scores, (labels @ BIN_SCORES).ravel())}


class IqaRecipe(_ScorerRecipe):
    name, job_name = "iqa", "iqa on frames"
    # Each example is eight crops. A folded network has no batch norms, and Adam crawls in it.
    method = METHOD._replace(examples=8, optimiser=Soap)
    head_share = 0.5  # the sharpness branch learns with the head
    head_rate_factor, default_rate = 10, 2.5e-4

    def __init__(self, run: TrainingRun) -> None:
        super().__init__(run)
        self._network.extend_for_frames()

    def _examples(self, pictures: Sequence[Array], seed: int, for_training: bool) -> Draw:
        return partial(draw_frames, frame_scenes(pictures, seed))


class DipStopRecipe(_ScorerRecipe):
    name, job_name = "dip-stop", "iqa"  # until release 0.11, this recipe was `train iqa`

    def _examples(self, pictures: Sequence[Array], seed: int, for_training: bool) -> Draw:
        scenes, rng = camera_scenes(pictures, seed), np.random.default_rng([seed, 3])
        if not for_training:
            return partial(draw_versions, scenes, [])
        count = min(_FITS_PER_PICTURE * len(pictures), _MOST_FITS[learning_device().type])
        fitted = [draw_guided(scenes, rng) for _ in range(count)]
        fits = trajectories(
            fitted, lambda done: self.run.report(None, f"fitting DIP to them: {done:.0%}")
        )
        return partial(draw_versions, scenes, list(zip(fitted, fits, strict=True)))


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
