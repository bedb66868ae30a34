"""Whole recordings: cleaning them, and comparing them with a reference."""

from whitener_edge.offline.cleaning import Outcome, clean

__all__ = ["Outcome", "clean"]
