"""What all training jobs share: their checkpoint's place, their start and their record."""

from collections.abc import Callable
from pathlib import Path

from pydantic import JsonValue

from whitener_edge.errors import ArgumentError
from whitener_edge.export.checkpoints import read_checkpoint
from whitener_edge.networks.catalogue import Network
from whitener_edge.runtime.bundle import WEIGHTS_FILE, Bundle, shipped_names
from whitener_edge.runtime.runners.kinds import RUNNERS
from whitener_edge.training.checkpoint import Progress

Report = Callable[[float, Progress], None]


def checkpoint_of(bundle: Path, stage: str = "") -> Path:
    bundle = bundle.resolve()
    return bundle.with_name(f"{bundle.name}{stage}.checkpoint")


def starting_point[Kind: Network](
    model: str, kind: type[Kind]
) -> tuple[Kind, dict[str, JsonValue]]:
    """The network of a checkpoint or a bundle, and what is known of its training."""
    if model not in shipped_names() and Path(model).is_file():
        network, training = read_checkpoint(Path(model))
    else:
        bundle = Bundle(model, *RUNNERS)
        network, training = (
            read_checkpoint(bundle.folder / WEIGHTS_FILE)[0],
            bundle.manifest.training,
        )
    if not isinstance(network, kind):
        raise ArgumentError(
            f"{model} holds the {network.architecture} network, and this trains the "
            f"{kind.architecture} network; start from another model"
        )
    return network, training


def record(recipe: str, pictures: int, seed: int, *stages: Progress) -> dict[str, JsonValue]:
    """For the manifest. It has no file names, since those may name a patient."""
    return {
        "recipe": recipe,
        "pictures": pictures,
        "seed": seed,
        "steps": sum(stage.steps for stage in stages),
        "minutes": round(sum(stage.seconds for stage in stages) / 60, 1),
        "device": stages[-1].device,
    }
