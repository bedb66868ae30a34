"""Blind denoising for endoscopy video. This is not a certified medical device."""

from whitener_edge.errors import WhitenerError
from whitener_edge.sdk.denoiser import Denoiser
from whitener_edge.sdk.pipeline import Pipeline
from whitener_edge.sdk.scorer import QualityScorer

__all__ = ["Denoiser", "Pipeline", "QualityScorer", "WhitenerError"]
