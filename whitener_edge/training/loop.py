"""The one training loop. It is seeded, limited by time or steps, and can be resumed."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol, runtime_checkable

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from whitener_edge.arguments import checked_count, checked_number
from whitener_edge.arrays import Array
from whitener_edge.errors import ArgumentError, TrainingError
from whitener_edge.networks.devices import has_bfloat16, learning_device
from whitener_edge.networks.replay import Replay
from whitener_edge.runtime.cores import usable_cores
from whitener_edge.training.checkpoint import TrainingProgress, load_checkpoint, save_checkpoint
from whitener_edge.training.data.replay_pool import echoed
from whitener_edge.training.soap import Soap

_SECONDS_PER_CHECKPOINT = 10
_WARM_UP_STEPS = 50
_DECAY_SHARE = 0.7
OnStep = Callable[[float, TrainingProgress], None]
Draw = Callable[[np.random.Generator, int], Sequence[Array]]


class _Pace(NamedTuple):
    examples: int  # drawn for each step
    steps_per_basis: int
    echoes: int = 1


_CPU_PACE, _GPU_PACE = _Pace(16, 20), _Pace(24, 200, echoes=4)
_MOST_ECHO_BYTES, _ECHO_BYTES_ON_CPU = 12 << 30, 2 << 30


class Objective(Protocol):
    """A network, the batches to train it on, and its loss."""

    network: nn.Module
    learning_rate: float
    identity: str  # identifies the recipe and its data, so that only the same job resumes

    @property
    def batch(self) -> Draw:
        """A function that draws examples with only the given generator. It may be pickled."""

    def loss(self, *batch: Tensor) -> Tensor:
        """A GPU replays this, so no shape and no branch may depend on the values in the batch."""


@runtime_checkable
class AdoptingObjective(Protocol):
    """An objective whose default network is not the one that an earlier release trained."""

    def adopt_network_of(self, checkpoint: Path) -> None: ...


@dataclass(frozen=True)
class Budget:
    """Training ends at whichever limit comes first. Time before a resume counts."""

    minutes: float
    steps: int | None = None

    def __post_init__(self) -> None:
        checked_count("--steps", self.steps, 1)
        if not checked_number("--minutes", self.minutes, 0, np.inf):
            raise ArgumentError("--minutes must be greater than 0")

    def part(self, share: float) -> "Budget":
        return Budget(share * self.minutes, self.steps and max(1, round(share * self.steps)))

    def spent(self, progress: TrainingProgress) -> float:
        return max(progress.seconds / (60 * self.minutes), progress.steps / (self.steps or np.inf))

    def scheduled(self, progress: TrainingProgress) -> float:
        """Return the position in the learning rate's schedule. With `steps`, it ignores time."""
        return progress.steps / self.steps if self.steps else self.spent(progress)


class Method(NamedTuple):
    """The optimiser, the schedule and the batch size. The default suits all of our networks."""

    optimiser: Callable[[Iterable[tuple[str, Tensor]]], Soap] = Soap
    # The share of the full learning rate, from the share of the budget and the steps so far.
    schedule: Callable[[float, int], float] = lambda spent, steps: min(
        1, (steps + 1) / _WARM_UP_STEPS, (1 - spent) / _DECAY_SHARE
    )
    examples: int | None = None  # in each step, if that must be the same on every device
    bfloat16: bool = True  # on a CPU that has it
    echoes: int = 1  # with `examples`: a step takes this many times those, from a pool


def adam(examples: int | None = None, decaying: bool = True) -> Method:
    """Return plain Adam, for networks in which SOAP's rotations cost more than they save."""
    method = Method(lambda named: Soap(named, 0, 0.9, 0.99, rotated=False), examples=examples)
    return method if decaying else method._replace(schedule=lambda spent, steps: 1.0)


class _Batches(Dataset[Sequence[Array]]):
    def __init__(self, draw: Draw, seed: int, examples: int) -> None:
        self._examples = examples
        self._draw = draw
        self._seed = seed

    def __getitem__(self, step: int) -> Sequence[Array]:
        return self._draw(np.random.default_rng([self._seed, 1, step]), self._examples)


def train(
    objective: Objective,
    budget: Budget,
    seed: int,
    checkpoint: Path,
    on_step: OnStep,
    method: Method | None = None,
) -> TrainingProgress:
    """Train `objective.network` in place, resuming from `checkpoint` if that exists.

    `on_step` is called after each step, with the share of the budget that is spent.
    """
    device = learning_device()
    if checkpoint.exists() and isinstance(objective, AdoptingObjective):
        objective.adopt_network_of(checkpoint)
    network = objective.network.to(device).train()
    learning = {name: each for name, each in network.named_parameters() if each.requires_grad}
    parameters = list(learning.values())
    method = method or Method()
    optimiser = method.optimiser(learning.items())
    state = {f"network/{name}": tensor for name, tensor in network.state_dict().items()}
    state |= {f"optimiser/{name}": tensor for name, tensor in optimiser.state.items()}
    progress = TrainingProgress(job=f"{objective.identity}, seed {seed}", device=device.type)
    if checkpoint.exists():
        progress = load_checkpoint(checkpoint, state, progress.job)

    pace = _GPU_PACE if device.type == "cuda" else _CPU_PACE
    if method.examples:
        pace = _Pace(method.examples, pace.steps_per_basis, method.echoes)
    in_bfloat16 = method.bfloat16 and device.type == "cpu" and has_bfloat16(device)
    # Running means of the loss and of the gradient's norm. Reading them waits for the device.
    means = torch.tensor([progress.loss, progress.gradient_norm], device=device).float()

    def learn(rate: Tensor, number: Tensor, *batch: Tensor) -> None:
        with torch.autocast(device.type, torch.bfloat16, enabled=in_bfloat16):
            loss = objective.loss(*batch)
        gradients = _clipped(torch.autograd.grad(loss, parameters), means[1], number)
        optimiser.step(gradients, rate, number)
        means[0].lerp_(loss.detach(), 1 / number.clamp(max=200))

    def read_means() -> None:
        progress.loss, progress.gradient_norm = means.tolist()
        if not np.isfinite(progress.loss + progress.gradient_norm):
            raise TrainingError(f"training diverged by step {progress.steps}; try another --seed")

    step = _replayed(learn) if device.type == "cuda" else learn
    started = time.monotonic() - progress.seconds
    saved_at = progress.seconds
    threads_before = torch.get_num_threads(), cv2.getNumThreads()
    try:
        batches: Iterable[Any] = _loader(objective, seed, pace.examples, progress.steps, device)
        if pace.echoes > 1:
            room = _ECHO_BYTES_ON_CPU
            if device.type == "cuda":
                room = min(_MOST_ECHO_BYTES, torch.cuda.mem_get_info()[0] // 4)
            batches = echoed(batches, pace.echoes, room, device, seed + progress.steps)
        for batch in batches:
            if budget.spent(progress) >= 1:
                break
            rate = objective.learning_rate * method.schedule(
                budget.scheduled(progress), progress.steps
            )
            progress.steps += 1
            step(torch.tensor(rate), torch.tensor(float(progress.steps)), *batch)
            if progress.steps % pace.steps_per_basis == 1:
                read_means()
                optimiser.refresh_bases(progress.steps)
            progress.seconds = time.monotonic() - started
            if progress.seconds - saved_at >= _SECONDS_PER_CHECKPOINT:
                read_means()
                save_checkpoint(checkpoint, state, progress)
                saved_at = progress.seconds
            on_step(min(1, budget.spent(progress)), progress)
    finally:
        torch.set_num_threads(threads_before[0])
        cv2.setNumThreads(threads_before[1])
    read_means()
    save_checkpoint(checkpoint, state, progress)
    network.cpu().eval()
    return progress


def _loader(
    objective: Objective, seed: int, examples: int, first_step: int, device: torch.device
) -> Iterator[Sequence[Array]]:
    """Share the cores between drawing batches and learning from them."""
    cores = usable_cores()
    workers = min(30, cores - 1 if device.type == "cuda" else cores // 2)
    torch.set_num_threads(cores - workers)
    cv2.setNumThreads(0)  # its thread pool does not survive a fork
    loader = DataLoader(
        _Batches(objective.batch, seed, examples),
        batch_size=None,
        sampler=range(first_step, 1 << 40),
        num_workers=workers,
        prefetch_factor=8 if workers else None,
        pin_memory=device.type == "cuda",
        # Other start methods would run the caller's script again in each worker, and copy the
        # pictures.
        multiprocessing_context="fork" if workers and sys.platform == "linux" else None,
    )
    return iter(loader)


def _replayed(learn: Callable[..., None]) -> Callable[..., None]:
    """Record the step as a CUDA graph. Launching its small kernels one by one is far slower."""
    inputs: list[Tensor] = []
    replay = Replay(lambda: learn(*inputs))

    def step(*tensors: Tensor) -> None:
        if not inputs:
            inputs.extend(torch.empty_like(tensor, device="cuda") for tensor in tensors)
        for kept, tensor in zip(inputs, tensors, strict=True):
            kept.copy_(tensor, non_blocking=True)
        replay()

    return step


def _clipped(gradients: Sequence[Tensor], usual_norm: Tensor, number: Tensor) -> Sequence[Tensor]:
    """Clip the gradient to about the recent norm, so that one unusual batch does no damage."""
    norm = torch.stack([gradient.norm() for gradient in gradients]).norm()
    allowed = torch.where(usual_norm > 0, norm.minimum(1.5 * usual_norm), norm)
    usual_norm.lerp_(allowed, 1 / number.clamp(max=20))
    share = allowed / norm.clamp(min=1e-20)
    return [gradient * share for gradient in gradients]
