"""The one training loop: seeded, bounded by time or steps, and resumable."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from whitener_edge.arrays import Array
from whitener_edge.cores import usable_cores
from whitener_edge.errors import ArgumentError, TrainingError
from whitener_edge.training.checkpoint import Progress, load_checkpoint, save_checkpoint
from whitener_edge.training.soap import Soap

_SECONDS_PER_CHECKPOINT = 10
_WARM_UP_STEPS = 50
_DECAY_SHARE = 0.7
_WEIGHT_DECAY = 0.01


class Recipe(Protocol):
    """What to train, and on what."""

    network: nn.Module
    learning_rate: float
    identity: str  # names the recipe and its data, so that only the same job resumes

    @property
    def batch(self) -> Callable[[np.random.Generator], Sequence[Array]]:
        """Draws one batch from that generator alone. It may be pickled for a worker process."""

    def loss(self, *batch: Tensor) -> Tensor: ...


@dataclass(frozen=True)
class Budget:
    """Training ends at whichever limit comes first. Time before a resume counts."""

    minutes: float
    steps: int | None = None

    def __post_init__(self) -> None:
        if not self.minutes > 0 or (self.steps is not None and self.steps < 1):
            raise ArgumentError("--minutes and --steps must be greater than 0")

    def spent(self, progress: Progress) -> float:
        return max(progress.seconds / (60 * self.minutes), progress.steps / (self.steps or np.inf))

    def schedule(self, progress: Progress) -> float:
        """The share of the full learning rate. With `steps` it ignores time, so runs repeat."""
        spent = progress.steps / self.steps if self.steps else self.spent(progress)
        return min(1, (progress.steps + 1) / _WARM_UP_STEPS, (1 - spent) / _DECAY_SHARE)


class _Batches(Dataset[Sequence[Array]]):
    def __init__(self, draw: Callable[[np.random.Generator], Sequence[Array]], seed: int) -> None:
        self._draw = draw
        self._seed = seed

    def __getitem__(self, step: int) -> Sequence[Array]:
        return self._draw(np.random.default_rng([self._seed, 1, step]))


def train(
    recipe: Recipe,
    budget: Budget,
    seed: int,
    checkpoint: Path,
    report: Callable[[float, Progress], None],
) -> Progress:
    """Train `recipe.network` in place, going on from `checkpoint` if that exists.

    `report` is called after each step with the share of the budget that is spent.
    """
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network = recipe.network.to(device).train()
    parameters = list(network.parameters())
    optimiser = Soap(network.named_parameters(), _WEIGHT_DECAY)
    state = {f"network/{name}": tensor for name, tensor in network.state_dict().items()}
    state |= {f"optimiser/{name}": tensor for name, tensor in optimiser.state.items()}
    progress = Progress(job=f"{recipe.identity}, seed {seed}", device=device.type)
    if checkpoint.exists():
        progress = load_checkpoint(checkpoint, state, progress.job)

    in_bfloat16 = _has_fast_bfloat16(device)
    started = time.monotonic() - progress.seconds
    saved_at = progress.seconds
    threads_before = torch.get_num_threads(), cv2.getNumThreads()
    try:
        for batch in _loader(recipe, seed, progress.steps, device):
            if budget.spent(progress) >= 1:
                break
            with torch.autocast(device.type, torch.bfloat16, enabled=in_bfloat16):
                loss = recipe.loss(*(tensor.to(device, non_blocking=True) for tensor in batch))
            gradients = _clipped(torch.autograd.grad(loss, parameters), progress)
            rate = recipe.learning_rate * budget.schedule(progress)
            progress.steps += 1
            optimiser.step(gradients, rate, progress.steps)
            progress.loss += (loss.item() - progress.loss) / min(progress.steps, 200)
            progress.seconds = time.monotonic() - started
            if progress.seconds - saved_at >= _SECONDS_PER_CHECKPOINT:
                save_checkpoint(checkpoint, state, progress)
                saved_at = progress.seconds
            report(min(1, budget.spent(progress)), progress)
    finally:
        torch.set_num_threads(threads_before[0])
        cv2.setNumThreads(threads_before[1])
    save_checkpoint(checkpoint, state, progress)
    network.cpu().eval()
    return progress


def _loader(
    recipe: Recipe, seed: int, first_step: int, device: torch.device
) -> DataLoader[Sequence[Array]]:
    """Share the cores between drawing batches and learning from them."""
    cores = usable_cores()
    workers = min(16, cores - 1 if device.type == "cuda" else cores // 2)
    torch.set_num_threads(cores - workers)
    cv2.setNumThreads(0)  # its thread pool does not survive a fork
    return DataLoader(
        _Batches(recipe.batch, seed),
        batch_size=None,
        sampler=range(first_step, 1 << 40),
        num_workers=workers,
        prefetch_factor=8 if workers else None,
        pin_memory=device.type == "cuda",
    )


def _has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _clipped(gradients: Sequence[Tensor], progress: Progress) -> Sequence[Tensor]:
    """Hold a gradient near the size of the recent ones, so that one odd batch does no damage."""
    norm = torch.stack([gradient.norm() for gradient in gradients]).norm().item()
    if not np.isfinite(norm):
        raise TrainingError(f"training diverged at step {progress.steps}; try another --seed")
    allowed = min(norm, 1.5 * (progress.gradient_norm or norm))
    progress.gradient_norm += (allowed - progress.gradient_norm) / min(progress.steps + 1, 20)
    return gradients if allowed == norm else [gradient * (allowed / norm) for gradient in gradients]
