"""Blind denoising for endoscopy video. This is not a certified medical device."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from whitener_edge.errors import WhitenerError
from whitener_edge.extras import require_full_install
from whitener_edge.sdk.denoiser import Denoiser

__all__ = ["Denoiser", "Pipeline", "QualityScorer", "WhitenerError"]

if TYPE_CHECKING:
    from whitener_edge.sdk.pipeline import Pipeline
    from whitener_edge.sdk.scorer import QualityScorer
else:

    def __getattr__(name: str) -> object:
        """Import the classes that need OpenCV only when they are used."""
        module = {"Pipeline": "pipeline", "QualityScorer": "scorer"}.get(name)
        if not module:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        require_full_install(name)
        return resolve_name(f"{__name__}.sdk.{module}:{name}")
