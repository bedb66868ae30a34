"""The known findings that are painted into frames, each in the middle of its own square patch."""

from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.phantom import BLOOD

PATCH = 41  # odd, so that the findings fall on every position in a network's blocks
DEPTHS = (10, 20, 30, 45, 80)
SPOT_SIZES, VESSEL_WIDTHS = (3, 5, 9, 15), (1, 2, 4)
# What each colour adds to blue, green and red, for each level of depth.
COLOURS = {"red": -BLOOD, "dark": (-1, -1, -1), "bright": (1, 1, 1), "green": (0, 1, 0)}
NEUTRAL = ("dark", "bright")
_LEAST_ROOM = 0.8  # a finding is painted only where black and white cut off less than the rest

Place = tuple[slice, slice]


class Finding(NamedTuple):
    shape: str  # "spot" or "vessel"
    colour: str
    size: int  # a spot's diameter or a vessel's width, in pixels
    depth: int  # in levels of 255

    def __str__(self) -> str:
        return f"{self.colour} {self.shape} of {self.size} pixels and {self.depth} levels"

    @property
    def cover(self) -> Array:
        """How much of each pixel of the patch it covers, from 0 to 1."""
        return _cover(self.shape, self.size)

    def direction(self, channels: int) -> Array:
        return np.array(COLOURS[self.colour], np.float32)[:channels]

    def change(self, channels: int) -> Array:
        return np.asarray(self.depth * self.cover[..., None] * self.direction(channels))

    def fits(self, patch: Array) -> bool:
        change = self.change(patch.shape[2])
        put_in = (patch + change).clip(0, 255) - patch
        return bool(np.vdot(put_in, change) >= _LEAST_ROOM * np.vdot(change, change))


def all_findings(grey: bool) -> list[Finding]:
    spots = product(["spot"], NEUTRAL if grey else COLOURS, SPOT_SIZES, DEPTHS)
    vessels = product(["vessel"], NEUTRAL if grey else ["red"], VESSEL_WIDTHS, DEPTHS)
    return [Finding(*each) for each in (*spots, *vessels)]


def patch_places(rng: np.random.Generator, tissue: Array) -> list[Place]:
    """A grid of patches at a random offset. Only those that show tissue in their middle count."""
    rows, columns = (
        range(int(rng.integers(length % PATCH + 1)), length - PATCH + 1, PATCH)
        for length in tissue.shape
    )
    places = [np.s_[top : top + PATCH, left : left + PATCH] for top, left in product(rows, columns)]
    return [place for place in places if tissue[place][6:-6, 6:-6].all()]


@cache
def _cover(shape: str, size: int) -> Array:
    y, x = np.indices((PATCH, PATCH), np.float32) - PATCH // 2
    if shape == "spot":
        inside = size / 2 - np.hypot(x, y)
    else:  # slanted and slightly bent, so that it follows no row or column
        along, across = 0.8 * x + 0.6 * y, 0.8 * y - 0.6 * x
        inside = np.minimum(size / 2 - np.abs(across - along**2 / 60), 14 - np.abs(along))
    return np.asarray(np.clip(0.5 + inside, 0, 1), np.float32)
