"""Whole recordings: cleaning them, and comparing them with a reference."""
