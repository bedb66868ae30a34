"""The two ways to fit."""

from dataclasses import dataclass

from whitener_edge.errors import ArgumentError


@dataclass(frozen=True)
class Preset:
    guided: bool  # the input is the ordinary model's result, and not noise
    side_by_side: bool  # or else one fit fills a machine
    tile_side: int  # the longest
    learning_rate: float
    warm_up_steps: int
    variance_decay: float  # Adam's
    averaging: float  # the share of the averaged output that a step keeps
    first_check: int  # the step at which scoring begins
    steps_per_check: int
    patience: int  # checks after the peak
    usual_steps: int  # for the estimate
    most_steps: int


PRESETS = {
    "default": Preset(
        guided=True, side_by_side=True, tile_side=288, learning_rate=1e-3, warm_up_steps=10,
        variance_decay=0.99, averaging=0.98, first_check=40, steps_per_check=5, patience=8,
        usual_steps=140, most_steps=200,
    ),
    "paper": Preset(
        guided=False, side_by_side=False, tile_side=576, learning_rate=1e-2, warm_up_steps=1,
        variance_decay=0.999, averaging=0.99, first_check=100, steps_per_check=25, patience=24,
        usual_steps=2500, most_steps=5000,
    ),
}  # fmt: skip


def preset_named(name: str) -> Preset:
    if name not in PRESETS:
        raise ArgumentError(f"unknown DIP preset {name!r}; use {' or '.join(PRESETS)}")
    return PRESETS[name]
