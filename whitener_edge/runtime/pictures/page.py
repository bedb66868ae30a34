"""One page of a picture file, whatever its format."""

from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.runtime.frames import swapped

PROVENANCE = "whitener-edge"  # the key of the text that says what made a file


@dataclass(frozen=True)
class Tags:
    exif: bytes | None = None  # as in a JPEG, with its prefix
    icc: bytes | None = None
    xmp: bytes | None = None
    dpi: tuple[float, float] | None = None
    text: dict[str, str] = field(default_factory=dict)
    # What only the source's own format can hold, under that format's name.
    native: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Page:
    colours: Array  # a frame: grey or BGR
    alpha: Array | None = None
    tags: Tags = field(default_factory=Tags)

    @classmethod
    def of(cls, samples: Array, tags: Tags) -> "Page":
        """From grey or RGB samples, with or without alpha after them."""
        samples = np.atleast_3d(samples)
        channels = samples.shape[2]
        colours = cv2.cvtColor(samples, cv2.COLOR_RGB2BGR) if channels > 2 else samples[..., 0]
        return cls(colours, samples[..., -1] if channels % 2 == 0 else None, tags)

    def samples(self) -> Array:
        """The inverse of `of`."""
        colours = self.colours
        stored = swapped(colours)
        return np.ascontiguousarray(
            stored if self.alpha is None else np.dstack([stored, self.alpha])
        )
