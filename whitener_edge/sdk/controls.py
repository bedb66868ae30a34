"""The controls that can change while a video runs, as attributes."""

from abc import ABC, abstractmethod
from typing import Any

from whitener_edge.frames.blend import Blend, Box


class Adjustable(ABC):
    """Any thread may set these attributes. A change applies from the next frame on."""

    @property
    @abstractmethod
    def _blend(self) -> Blend: ...

    @abstractmethod
    def _adjust(self, **controls: Any) -> None: ...

    @property
    def strength(self) -> float:
        """From 0 (exactly the input) to 1 (fully denoised)."""
        return self._blend.strength

    @strength.setter
    def strength(self, strength: float) -> None:
        self._adjust(strength=strength)

    @property
    def chroma_strength(self) -> float | None:
        """The strength for colour noise alone. None follows `strength`."""
        return self._blend.chroma_strength

    @chroma_strength.setter
    def chroma_strength(self, strength: float | None) -> None:
        self._adjust(chroma_strength=strength)

    @property
    def temporal_strength(self) -> float:
        """How much of the gain from earlier frames is used. 0 is single frames."""
        return self._blend.temporal_strength

    @temporal_strength.setter
    def temporal_strength(self, strength: float) -> None:
        self._adjust(temporal_strength=strength)

    @property
    def region(self) -> Box | None:
        """The x, y, width and height of the part that is denoised. None is the whole frame."""
        return self._blend.region

    @region.setter
    def region(self, region: Box | None) -> None:
        self._adjust(region=region)
