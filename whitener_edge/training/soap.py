"""SOAP (Vyas et al., 2024): Adam, run in the eigenbasis of each weight's gradient statistics.

Picture features are strongly correlated, which plain Adam cannot undo. The networks here are so
small that the rotations cost little.
"""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

# After a change of basis, or the reset that follows step 1, a variance can be far too small.
_LONGEST_STEP = 2.0


class Soap:
    """The optimiser. Its whole state is the flat dictionary `state`, ready for a checkpoint."""

    def __init__(
        self,
        parameters: Iterable[tuple[str, Tensor]],
        weight_decay: float = 0.01,
        momentum: float = 0.95,
        variance_decay: float = 0.99,
        rotated: bool = True,
    ) -> None:
        """If `rotated` is false, this is plain Adam."""
        self._parameters = dict(parameters)
        self._weight_decay, self._rotated = weight_decay, rotated
        self._momentum, self._variance_decay = momentum, variance_decay
        self.state: dict[str, Tensor] = {}
        for name, parameter in self._parameters.items():
            shape = _factored_shape(parameter)
            self.state[f"{name}/mean"] = parameter.new_zeros(shape)
            self.state[f"{name}/variance"] = parameter.new_zeros(shape)
            for axis, size in enumerate(shape if rotated and len(shape) > 1 else ()):
                self.state[f"{name}/covariance{axis}"] = parameter.new_zeros(size, size)
                self.state[f"{name}/basis{axis}"] = torch.eye(size, device=parameter.device)

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor], learning_rate: Tensor, number: Tensor) -> None:
        """Take step `number`, counted from 1, with one gradient per parameter.

        It never waits for the device, so a GPU can replay it.
        """
        momentum, decay = self._momentum, self._variance_decay
        size = learning_rate * (1 - decay**number) ** 0.5 / (1 - momentum**number)
        shrink = 1 - learning_rate * self._weight_decay
        for (name, parameter), gradient in zip(self._parameters.items(), gradients, strict=True):
            mean, variance = self.state[f"{name}/mean"], self.state[f"{name}/variance"]
            gradient = gradient.reshape(mean.shape)
            bases = []
            for axis in range(mean.ndim if self._rotated and mean.ndim > 1 else 0):
                rows = gradient.movedim(axis, 0).flatten(1)
                covariance = self.state[f"{name}/covariance{axis}"]
                covariance.addmm_(rows, rows.T, beta=decay, alpha=1 - decay)
                bases.append(self.state[f"{name}/basis{axis}"])
            mean.lerp_(gradient, 1 - momentum)
            variance.lerp_(_rotated(gradient, bases).square(), 1 - decay)
            direction = _rotated(mean, bases) / (variance.sqrt() + 1e-10)
            if self._rotated:
                direction.clamp_(-_LONGEST_STEP, _LONGEST_STEP)
            if bases:
                direction = _rotated(direction, [basis.T for basis in bases])
                parameter.mul_(shrink)
            parameter.addcmul_(direction.reshape(parameter.shape), size, value=-1)

    def refresh_bases(self, number: int) -> None:
        """Call this after the first step, and then every few dozen."""
        for name, tensor in self.state.items():
            if number == 1 and self._rotated and name.endswith("/variance"):
                tensor.zero_()  # it was gathered before there was a basis
            if "/covariance" in name:
                # Eigenvectors come sorted, so each keeps roughly the variance that it had.
                # At these sizes a CPU finds them sooner than a GPU.
                vectors = torch.linalg.eigh(tensor.cpu().double()).eigenvectors
                self.state[name.replace("/covariance", "/basis")].copy_(vectors)


def _factored_shape(parameter: Tensor) -> tuple[int, ...]:
    """A convolution's weight counts as (outputs, inputs, taps)."""
    taps = parameter.shape[2:].numel()
    return (*parameter.shape[:2], taps) if taps > 1 else tuple(parameter.shape[:2])


def _rotated(tensor: Tensor, bases: Sequence[Tensor]) -> Tensor:
    # Each product moves its axis to the back, so after all of them the order is as before.
    shape = tensor.shape
    for basis in bases:
        tensor = tensor.reshape(len(basis), -1).T @ basis
    return tensor.reshape(shape)
