"""One page of a picture file, whatever its format."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.media.conversion import swapped

PROVENANCE = "whitener-edge"  # the key of the text that says what made a file
FURTHER_PICTURES = "further pictures"  # a native tag: how many the file has beside its first
# In levels of 255. A palette with larger bends or steps is not a smooth lookup table.
_MOST_BEND, _LARGEST_STEP = 3, 16


@dataclass(frozen=True)
class Tags:
    exif: bytes | None = None  # as in a JPEG, with its prefix
    icc: bytes | None = None
    xmp: bytes | None = None
    dpi: tuple[float, float] | None = None
    text: dict[str, str] = field(default_factory=dict)
    # What only the source's own format can hold, under that format's name.
    native: dict[str, Any] = field(default_factory=dict)
    # The tags that change how the picture looks, each with the format that can store it.
    display: dict[str, str | None] = field(default_factory=dict)


class Extra(NamedTuple):
    """A channel that follows the grey or colour channels."""

    values: Array
    is_alpha: bool


@dataclass(frozen=True)
class PicturePage:
    colours: Array  # grey or BGR, in the file's own type
    extras: tuple[Extra, ...] = ()
    tags: Tags = field(default_factory=Tags)
    lookup: Array | None = None  # the 8-bit RGB colour in which each grey value is shown
    bits: int | None = None  # the bit depth, if it is less than the type's

    @classmethod
    def of(cls, samples: Array, tags: Tags, alphas: Sequence[bool] | None = None) -> Self:
        """Make a page from grey or RGB samples. `alphas` says which further channels are alpha."""
        samples = np.atleast_3d(samples)
        alphas = [True] * (samples.shape[2] % 2 == 0) if alphas is None else alphas
        count = samples.shape[2] - len(alphas)
        extras = (Extra(samples[..., count + place], each) for place, each in enumerate(alphas))
        return cls(swapped(samples[..., :3]) if count == 3 else samples[..., 0], (*extras,), tags)

    @classmethod
    def of_palette(cls, indices: Array, palette: Array, tags: Tags) -> Self:
        """A smooth palette is a lookup table for measured values. Any other becomes RGB."""
        bends = np.abs(np.diff(palette[indices.min() : int(indices.max()) + 1].astype(int), 2, 0))
        if len(bends) and np.quantile(bends.max(1), 0.75) <= _MOST_BEND:
            return cls(indices, (), tags, palette)
        return cls.of(palette.take(indices, 0, mode="clip"), tags)

    @property
    def alpha(self) -> Array | None:
        return next((each.values for each in self.extras if each.is_alpha), None)

    @property
    def frames(self) -> list[Array]:
        """The arrays to denoise: the colours, and each further channel that is not alpha."""
        return [self.colours, *(each.values for each in self.extras if not each.is_alpha)]

    def with_frames(self, frames: Iterable[Array]) -> Self:
        colours, *others = frames
        # A value could otherwise land on an unused entry.
        if self.lookup is not None and _has_jumps(self.lookup):
            colours = colours.clip(self.colours.min(), self.colours.max())
        extras = [each if each.is_alpha else Extra(others.pop(0), False) for each in self.extras]
        return replace(self, colours=colours, extras=tuple(extras))

    def in_colour(self) -> Self:
        """Apply the lookup table, for a format that cannot store one."""
        if self.lookup is None:
            return self
        return replace(self, colours=self.lookup[:, ::-1].take(self.colours, 0), lookup=None)

    def samples(self) -> Array:
        """Return the samples as a file stores them. This is the inverse of `of`."""
        stored = swapped(self.colours)
        if self.extras:
            stored = np.dstack([stored, *(each.values for each in self.extras)])
        return np.ascontiguousarray(stored)


def _has_jumps(lookup: Array) -> bool:
    return bool(np.abs(np.diff(lookup.astype(int), axis=0)).max() > _LARGEST_STEP)
