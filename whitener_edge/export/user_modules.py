"""Adapting a user's picture-to-picture module to the interface of a core graph."""

import copy

import torch
from torch import Tensor, nn

from whitener_edge.errors import ExportError, first_line
from whitener_edge.frames.checks import MAX_SIDE
from whitener_edge.runtime.manifest import SizeRule

_MULTIPLES = (1, 2, 4, 8, 16, 32, 64)
_PROBED_HEIGHTS = (256, 1024)


class UserModule(nn.Module):
    """Takes (1, H, W, C) in BGR. A grey module is given each channel as a picture of its own."""

    grey: bool
    rgb: bool

    def __init__(self, module: nn.Module, rgb: bool) -> None:
        super().__init__()
        self.module = copy.deepcopy(module).cpu().float().eval()
        problems: list[str] = []
        for grey in (False, True):
            self.grey, self.rgb = grey, rgb
            problems.append(self._problem_at(_MULTIPLES[-1]))
            if not problems[-1]:
                break
        else:
            raise ExportError(
                "the module must take (1, 3, H, W) or (1, 1, H, W) and give one tensor of the same "
                f"shape, for any size that is a multiple of {_MULTIPLES[-1]}: {problems[0]}"
            )
        multiple = next(each for each in _MULTIPLES if not self._problem_at(each))
        self.size_rule = SizeRule(block=1, multiple=multiple, reach=self._reach(multiple))
        self.eval()

    def forward(self, pixels: Tensor) -> Tensor:
        if self.grey:
            return self._checked(pixels.permute(3, 0, 1, 2)).permute(1, 2, 3, 0)
        planes = pixels.permute(0, 3, 1, 2)
        planes = self._checked(planes.flip(1)).flip(1) if self.rgb else self._checked(planes)
        return planes.permute(0, 2, 3, 1)

    def _checked(self, planes: Tensor) -> Tensor:
        result = self.module(planes)
        if not isinstance(result, Tensor):
            raise TypeError(f"it gives a {type(result).__name__}")
        return result

    @torch.no_grad()
    def _problem_at(self, multiple: int) -> str:
        """Return why the module fails on sides that are odd multiples of this, or an empty text."""
        sides = [multiple * (max(2, 64 // multiple) + odd) for odd in (1, 3)]
        picture = torch.full((1, *sides, 3), 0.5)
        try:
            shape = self(picture).shape
        except Exception as error:  # the user's code may raise anything
            return first_line(error)
        return "" if shape == picture.shape else "its result has another shape"

    @torch.no_grad()
    def _reach(self, multiple: int) -> int:
        """Measure how far a NaN spreads. If it spreads everywhere, frames are never cut into
        strips.
        """
        for height in _PROBED_HEIGHTS:
            picture = torch.full((1, height, 2 * _MULTIPLES[-1], 3), 0.5)
            picture[:, height // 2] = torch.nan
            rows = self(picture).isnan().flatten(2).any(2)[0].nonzero()
            if len(rows) and rows.min() > 0 and rows.max() < height - 1:
                return int((rows - height // 2).abs().max()) + multiple
        return MAX_SIDE
