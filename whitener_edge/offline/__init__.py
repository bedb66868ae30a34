"""Whole recordings: cleaning them, scoring them, and comparing them with a reference."""

from whitener_edge.offline.cleaning.command import clean
from whitener_edge.offline.cleaning.outcome import Outcome
from whitener_edge.offline.dip.prior import DeepImagePrior, DipResult

__all__ = ["DeepImagePrior", "DipResult", "Outcome", "clean"]
