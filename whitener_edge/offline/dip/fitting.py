"""Fitting networks to pictures: several at once, each on its own core or CUDA stream."""

import copy
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from whitener_edge.arrays import Array
from whitener_edge.errors import BundleError
from whitener_edge.networks.devices import has_bfloat16, learning_device
from whitener_edge.networks.dip import GuidedSkipNet, PaperSkipNet, SkipNet
from whitener_edge.networks.replay import Replay
from whitener_edge.offline.dip.presets import DipPreset
from whitener_edge.offline.dip.problems import GuidedProblem, PaperProblem, Question
from whitener_edge.runtime.cores import usable_cores

_MOST_CPU_LANES, _GPU_LANES = 16, 6


def skip_network(preset: DipPreset, weights: Mapping[str, Array] | None, seed: int = 0) -> SkipNet:
    """If `weights` is None, the network has random weights."""
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        network = GuidedSkipNet() if preset.guided else PaperSkipNet()
    if weights is not None:
        try:
            network.load_state_dict({name: torch.tensor(each) for name, each in weights.items()})
        except RuntimeError as error:
            raise BundleError(
                f"the DIP start is not for the {network.architecture} network of this preset"
            ) from error
    return network


class Fitter:
    """Threads may share one. On a CPU, a guided fit gives the same result on any count of cores."""

    def __init__(self, preset: DipPreset, start: SkipNet) -> None:
        self.preset, self.device, self.start = preset, learning_device(), start
        self._own = threading.local()
        self._threads_before = torch.get_num_threads()
        lanes = _GPU_LANES if self.device.type == "cuda" else min(usable_cores(), _MOST_CPU_LANES)
        self.lanes = lanes if preset.side_by_side else 1
        self._pool = ThreadPoolExecutor(self.lanes, "whitener-dip", self._open_lane)

    def submit[Result](self, work: Callable[[], Result]) -> Future[Result]:
        """Run `work` on one of the fitter's threads. It may run one `trajectory` at a time."""
        return self._pool.submit(work)

    def trajectory(
        self, noisy: Array, guide: Array, start: SkipNet | None = None
    ) -> Iterator[Callable[[], Array]]:
        """Yield a function after each step. Until the next step, it returns the current picture.

        The sides must be multiples of the network's `size_multiple`.
        """
        preset, rng = self.preset, np.random.default_rng(0)
        problem = (
            GuidedProblem(noisy, guide, self.device)
            if preset.guided
            else PaperProblem(noisy, self.device)
        )
        question = problem.draw(rng)
        lane: _FitLane | None = getattr(self._own, "lane", None)
        if lane is None or lane.shape != question.target.shape:
            lane = self._own.lane = _FitLane(copy.deepcopy(self.start), preset, question)
        lane.begin(start or self.start)
        average = torch.zeros_like(question.target)

        def picture() -> Array:
            return problem.result(average)[0].permute(1, 2, 0).contiguous().cpu().numpy().copy()

        for step in range(1, preset.most_steps + 1):
            rate = preset.learning_rate * min(1, step / preset.warm_up_steps)
            output = lane.step(question, rate).flip(question.flipped)
            # At first the newest outputs count for more, or the poor early ones would linger.
            average.lerp_(output, max(1 - preset.averaging, 2 / (step + 1)))
            yield picture
            question = problem.draw(rng)

    def fitted(self) -> SkipNet:
        """A copy of the network of this thread's last trajectory."""
        network: SkipNet = copy.deepcopy(self._own.lane.network).cpu()
        return network

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        torch.set_num_threads(self._threads_before)

    def _open_lane(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.set_stream(torch.cuda.Stream())
        # The first call on a thread resets the count, so it must come before.
        torch.get_num_threads()
        torch.set_num_threads(1 if self.preset.side_by_side else self._threads_before)


class _FitLane:
    """A network and its optimiser. They are reused, so that a GPU can replay their step."""

    def __init__(self, network: SkipNet, preset: DipPreset, like: Question) -> None:
        self.shape, device = like.target.shape, like.target.device
        self.network = network.to(device).train()
        on_gpu, in_bfloat16 = device.type == "cuda", has_bfloat16(device)
        self._given = *inputs, target = [each.clone() for each in (*like.inputs, like.target)]
        self._output = output = torch.empty_like(target)
        self._rate = torch.zeros((), device=device)
        self._optimiser = optimiser = torch.optim.Adam(
            network.parameters(), self._rate, (0.9, preset.variance_decay), eps=1e-12,
            fused=True, capturable=on_gpu,
        )  # fmt: skip

        def learn() -> None:
            optimiser.zero_grad()
            with torch.autocast(device.type, torch.bfloat16, in_bfloat16, cache_enabled=False):
                drawn = network(*inputs)
            torch.nn.functional.mse_loss(drawn, target).backward()
            optimiser.step()
            output.copy_(drawn.detach())

        self._learn: Callable[[], None] = learn
        if on_gpu:
            self._learn = Replay(learn).recorded()

    def begin(self, start: SkipNet) -> None:
        self.network.load_state_dict(start.state_dict())
        for state in self._optimiser.state.values():
            for tensor in state.values():
                tensor.zero_()

    def step(self, question: Question, rate: float) -> Tensor:
        for kept, tensor in zip(self._given, (*question.inputs, question.target), strict=True):
            kept.copy_(tensor)
        self._rate.fill_(rate)
        self._learn()
        return self._output
