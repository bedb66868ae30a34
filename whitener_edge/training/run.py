"""`run_recipe`, which trains any recipe: it checks the target, runs the stages and exports."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple

from pydantic import JsonValue

from whitener_edge.calibration.footage import Footage
from whitener_edge.errors import ArgumentError
from whitener_edge.export.checkpoints import read_checkpoint
from whitener_edge.export.command import check_target, gated, silent
from whitener_edge.export.precisions import OnStatus
from whitener_edge.export.source import ExportedModel
from whitener_edge.export.writing import write_bundle
from whitener_edge.networks.catalogue import Network
from whitener_edge.runtime.bundle import WEIGHTS_FILE, Bundle, shipped_names
from whitener_edge.runtime.manifest import Precision
from whitener_edge.runtime.runners.kinds import RUNNERS
from whitener_edge.staging import staged
from whitener_edge.training.checkpoint import TrainingProgress
from whitener_edge.training.loop import Budget, Method, Objective, OnStep, train

Training = dict[str, JsonValue]  # how a model was trained, as its manifest records it


@dataclass(frozen=True)
class TrainingRun:
    """The arguments of `whitener-edge train`. The last four are for some recipes only."""

    data: Path
    out: Path
    budget: Budget
    seed: int = 0
    start: str | None = None
    learning_rate: float | None = None
    overwrite: bool = False
    report: OnStatus = silent  # what is being done outside the training steps
    on_step: OnStep = lambda share, now: None
    large: bool = False
    preset: str | None = None
    width: int | None = None
    latents: int | None = None


class Stage(NamedTuple):
    objective: Objective
    method: Method | None = None
    name: str = ""  # is added to the name of the stage's checkpoint
    share: float = 1  # of the run's budget


class Recipe(ABC):
    """One way to train one kind of model. The constructor reads the data and sets `stage`."""

    name: ClassVar[str]
    score_name: ClassVar[str] = "PSNR"
    stage: Stage
    pictures: int  # how many pictures it learns from

    def __init__(self, run: TrainingRun) -> None:
        self.run = run
        self.notes: Training = {}  # further facts for the manifest

    def start_network[Wanted: Network](self, kind: type[Wanted]) -> Wanted | None:
        """Load the network of `--start`, if that was given, and note how it was trained."""
        if not self.run.start:
            return None
        network, self.notes["started_from"] = starting_point(self.run.start, kind)
        return network

    def stages(self) -> Iterator[Stage]:
        """Override this for several stages. Each is trained before the next one is asked for."""
        yield self.stage

    @abstractmethod
    def export(self, folder: Path, training: Training) -> None: ...

    def scores(self) -> dict[str, float]:
        """Score the written bundle on held-out pictures."""
        return {}


def run_recipe(kind: type[Recipe], run: TrainingRun) -> dict[str, float]:
    """Train, write the bundle, and return its scores. The same call resumes a stopped run."""

    check_target(run.out, run.data, overwrite=run.overwrite)
    recipe = kind(run)
    stages = []
    for objective, method, name, share in recipe.stages():
        budget, checkpoint = run.budget.part(share), checkpoint_of(run.out, name)
        stages.append(train(objective, budget, run.seed, checkpoint, run.on_step, method))
    run.report(None, "writing the bundle")
    with staged(run.out, run.overwrite, [run.data]) as folder:
        recipe.export(folder, record(kind.name, recipe.pictures, run.seed, *stages) | recipe.notes)
    return recipe.scores()


def checkpoint_of(bundle: Path, stage: str = "") -> Path:
    bundle = bundle.resolve()
    return bundle.with_name(f"{bundle.name}{stage}.checkpoint")


def starting_point[Wanted: Network](model: str, kind: type[Wanted]) -> tuple[Wanted, Training]:
    """Return the network of a checkpoint or a bundle, and what is known about its training."""
    if model not in shipped_names() and Path(model).is_file():
        network, training = read_checkpoint(Path(model))
    else:
        bundle = Bundle(model, *RUNNERS)
        network, _ = read_checkpoint(bundle.folder / WEIGHTS_FILE)
        training = bundle.manifest.training
    if not isinstance(network, kind):
        raise ArgumentError(
            f"{model} holds the {network.architecture} network, and this trains the "
            f"{kind.architecture} network; start from another model"
        )
    return network, training


def record(recipe: str, pictures: int, seed: int, *stages: TrainingProgress) -> Training:
    """Describe a run for the manifest. File names are left out, since they may name a patient."""
    return {
        "recipe": recipe,
        "pictures": pictures,
        "seed": seed,
        "steps": sum(stage.steps for stage in stages),
        "minutes": round(sum(stage.seconds for stage in stages) / 60, 1),
        "device": stages[-1].device,
    }


def write_gated(
    model: ExportedModel, folder: Path, footage: Footage | None, lowest: Precision = "int8"
) -> None:
    write_bundle(folder, model, gated(model, footage, lowest))
