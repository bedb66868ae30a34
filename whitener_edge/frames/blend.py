"""The controls of a denoiser: how much of its change is used, and where."""

from typing import Any, NamedTuple, Self

import numpy as np

from whitener_edge.arguments import checked_count, checked_number
from whitener_edge.errors import ArgumentError, FrameError, first_line
from whitener_edge.frames.checks import MAX_SIDE
from whitener_edge.frames.fields import Field

Box = tuple[int, int, int, int]  # x, y, width and height


class Region(NamedTuple):
    x: int
    y: int
    width: int
    height: int

    @classmethod
    def checked(cls, given: Any) -> Self:
        if not (
            isinstance(given, tuple | list | np.ndarray) and np.iterable(given) and len(given) == 4
        ):
            shown = first_line(f"{given!r:.80}")
            raise ArgumentError(f"region is {shown}; it must be (x, y, width, height)")
        return cls._make(
            checked_count(f"the region's {name}", -1 if value is None else value, least, MAX_SIDE)
            for name, value, least in zip(cls._fields, given, (0, 0, 1, 1), strict=True)
        )

    @classmethod
    def between(cls, left: int, top: int, right: int, bottom: int) -> Self:
        return cls(left, top, max(0, right - left), max(0, bottom - top))

    @property
    def edges(self) -> Box:
        """Left, top, right and bottom. The last two are just outside the region."""
        return self.x, self.y, self.x + self.width, self.y + self.height

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.y, self.y + self.height), slice(self.x, self.x + self.width)

    def check_inside(self, height: int, width: int) -> None:
        if self.x + self.width > width or self.y + self.height > height:
            raise FrameError(
                f"the region {self} is not inside the {width}x{height} frame; "
                "give x, y, width and height"
            )

    def in_field(self, field: Field) -> Self:
        """Return the same area in the rows and columns of one field."""
        rows, columns = (*field, slice(None))[:2]
        axes = (columns, rows, columns, rows)
        return self.between(
            *(len(range(edge)[axis]) for edge, axis in zip(self.edges, axes, strict=True))
        )

    def shrunk_to(self, rows: int, columns: int) -> Self:
        """Return the largest part whose edges are on a grid of that pitch."""
        left, top, right, bottom = self.edges
        return self.between(
            left + -left % columns,
            top + -top % rows,
            right - right % columns,
            bottom - bottom % rows,
        )

    def __str__(self) -> str:
        return ",".join(map(str, self))


class Blend(NamedTuple):
    """The fields are arguments of `Denoiser`, which documents them."""

    strength: float = 1.0
    chroma_strength: float | None = None
    temporal_strength: float = 1.0
    region: Region | None = None

    def changed(self, **given: Any) -> Self:
        """Return a copy with these values, which come from a user and are checked."""
        for name, value in given.items():
            if value is None and self._field_defaults[name] is None:
                continue
            given[name] = (
                Region.checked(value) if name == "region" else checked_number(name, value, 0, 1)
            )
        return self._replace(**given)

    @property
    def chroma(self) -> float:
        return self.strength if self.chroma_strength is None else self.chroma_strength

    @property
    def is_off(self) -> bool:
        return self.strength == self.chroma == 0

    @property
    def is_full(self) -> bool:
        """Whether the model's result is used as it is."""
        return self.strength == self.chroma == self.temporal_strength == 1 and not self.region

    def __str__(self) -> str:
        """Name the strength, and each other control that is in use."""
        parts = [
            f"strength {self.strength:g}",
            f"chroma strength {self.chroma:g}" * (self.chroma != self.strength),
            f"temporal strength {self.temporal_strength:g}" * (self.temporal_strength != 1),
            f"region {self.region}" * bool(self.region),
        ]
        return ", ".join(filter(None, parts))


FULL_BLEND = Blend()
