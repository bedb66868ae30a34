"""`train dip-start` from end to end: pictures in, a bundle of starting weights out."""

from pathlib import Path

from whitener_edge.arrays import middle_of, to_float
from whitener_edge.export.command import check_target
from whitener_edge.export.writing import write_start
from whitener_edge.offline.dip.fitting import skip_network
from whitener_edge.offline.dip.presets import preset_named
from whitener_edge.offline.dip.tiles import padded
from whitener_edge.runtime.bundle import Bundle
from whitener_edge.staging import staged
from whitener_edge.synthesis.scenes import camera_scenes
from whitener_edge.training.checkpoint import from_weights
from whitener_edge.training.data.clean_pictures import read_clean_pictures
from whitener_edge.training.loop import Budget, Method, Recipe, adam, train
from whitener_edge.training.recipes.dip_start import GuidedStartRecipe, PaperStartRecipe
from whitener_edge.training.run import Report, checkpoint_of, record

_PAPER_SIDE = 512


def train_dip_start(
    data: Path,
    out: Path,
    budget: Budget,
    seed: int,
    start: str | None,
    learning_rate: float | None,
    overwrite: bool,
    report: Report,
    preset_name: str = "default",
) -> None:
    check_target(out, data, overwrite=overwrite)
    preset, earlier = preset_named(preset_name), Bundle(start, "dip-start") if start else None
    network = skip_network(preset, earlier.weights() if earlier else None, seed)
    pictures, _ = read_clean_pictures(data)
    recipe: Recipe
    if preset.guided:
        recipe, method = GuidedStartRecipe(camera_scenes(pictures, seed), network), Method()
    else:
        del pictures[1:]
        picture = padded(middle_of(pictures[0], _PAPER_SIDE, _PAPER_SIDE), network.size_multiple)
        recipe, method = PaperStartRecipe(to_float(picture), network), adam(1, decaying=False)
    if earlier:
        recipe.identity += f", {from_weights(network.head.weight)}"
    if learning_rate is not None:
        recipe.learning_rate = learning_rate
    progress = train(recipe, budget, seed, checkpoint_of(out), report, method)
    training = record("dip-start", len(pictures), seed, progress) | {"preset": preset_name}
    if earlier:
        training["started_from"] = earlier.manifest.training
    weights = {name: each.contiguous().numpy() for name, each in network.state_dict().items()}
    with staged(out, overwrite, [data]) as folder:
        write_start(folder, network.architecture, network.size_multiple, weights, training)
