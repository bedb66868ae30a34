"""The two configurations of a DIP fit."""

from dataclasses import dataclass, replace
from typing import Any

from whitener_edge.arguments import check_choice


@dataclass(frozen=True)
class DipPreset:
    guided: bool  # the input is the ordinary model's result, and not noise
    side_by_side: bool  # several fits run at once; otherwise one fit uses the whole machine
    tile_side: int  # the largest side of a tile
    learning_rate: float
    warm_up_steps: int
    variance_decay: float  # Adam's beta 2
    averaging: float  # the share of the averaged output that a step keeps
    first_check: int  # the step at which scoring begins
    steps_per_check: int
    patience: int  # checks after the peak
    tolerance: float  # in points of the score
    usual_steps: int  # for the estimate
    most_steps: int
    carried_share: float  # the share of the steps for a fit that follows another; 0 turns that off

    def carried(self) -> "DipPreset":
        counts = ("first_check", "patience", "usual_steps", "most_steps")
        shorter: dict[str, Any] = {
            name: round(self.carried_share * getattr(self, name)) for name in counts
        }
        return replace(self, **shorter)


PRESETS = {
    "default": DipPreset(
        guided=True, side_by_side=True, tile_side=288, learning_rate=7e-4, warm_up_steps=10,
        variance_decay=0.99, averaging=0.98, first_check=40, steps_per_check=10, patience=4,
        tolerance=0.045, usual_steps=280, most_steps=300, carried_share=0.2,
    ),
    "paper": DipPreset(
        guided=False, side_by_side=False, tile_side=576, learning_rate=1e-2, warm_up_steps=1,
        variance_decay=0.999, averaging=0.99, first_check=100, steps_per_check=25, patience=24,
        tolerance=0, usual_steps=2500, most_steps=5000, carried_share=0,
    ),
}  # fmt: skip


def preset_named(name: str) -> DipPreset:
    check_choice("DIP preset", name, PRESETS)
    return PRESETS[name]
