"""Which frames of a study `--dip` names."""

import re
from dataclasses import dataclass

from whitener_edge.errors import ArgumentError

_NUMBER = r"0*[1-9][0-9]{0,11}"
_RUN = rf"{_NUMBER}(-{_NUMBER})?"


@dataclass(frozen=True)
class FrameChoice:
    """If neither field is set, every frame is chosen."""

    runs: tuple[range, ...] = ()  # of frame numbers, from 0
    worst: int = 0

    @classmethod
    def parse(cls, text: str) -> "FrameChoice":
        spec = re.sub(r"\s*([-,:])\s*", r"\1", str(text).strip().lower())
        if spec == "all":
            return cls()
        if re.fullmatch(rf"worst:{_NUMBER}", spec):
            return cls(worst=int(spec.partition(":")[2]))
        if re.fullmatch(rf"{_RUN}(,{_RUN})*", spec):
            ends = [part.split("-") for part in spec.split(",")]
            if all(runs := tuple(range(int(each[0]) - 1, int(each[-1])) for each in ends)):
                return cls(runs)
        raise ArgumentError(
            f"--dip is {text!r}; use all, worst:N, or frames counted from 1, such as 10,200-210"
        )

    def __str__(self) -> str:
        if self.worst:
            return f"the {self.worst} noisiest frames"
        runs = (
            f"{run.start + 1}-{run.stop}" if len(run) > 1 else str(run.stop) for run in self.runs
        )
        return f"frames {','.join(runs)}" if self.runs else "all frames"

    def names(self, number: int) -> bool:
        """Whether the frame with this number in its study is chosen. It is not for `worst`."""
        return not self.runs or any(number in run for run in self.runs)

    def check_within(self, frames: int) -> None:
        """`frames` is the length of the longest study."""
        if (last := max((run.stop for run in self.runs), default=0)) > frames:
            raise ArgumentError(f"--dip names frame {last}, but the input ends at frame {frames}")
