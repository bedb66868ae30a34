"""Running a scorer's core graph on pictures of any size, crop by crop."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np
import onnx
from onnx import TensorProto, helper

from whitener_edge.arrays import Array
from whitener_edge.runtime.backends.base import Backend
from whitener_edge.runtime.graphs.builder import CORE_INPUT, SCORER_OUTPUT, GraphBuilder
from whitener_edge.runtime.manifest import SizeRule
from whitener_edge.runtime.runners import self_check

BIN_SCORES = np.arange(10, dtype=np.float32) + 0.5
# A scorer's labels run from 2.5 to 7.5 over this range of PSNR.
WORST_PSNR, BEST_PSNR = 15.0, 50.0
DB_PER_POINT = (BEST_PSNR - WORST_PSNR) / 5
_MOST_CROPS_A_SIDE = 5
_OVERHANG = 0.15  # an uncovered edge narrower than this share of a crop gets no crop of its own


class ScorerRunner:
    """Pictures are grey or BGR, and `white` is their value of full brightness."""

    def __init__(self, core: onnx.ModelProto, rule: SizeRule, backend: Backend) -> None:
        self.backend, self._side = backend, rule.multiple
        graph = GraphBuilder("score", core.graph.initializer)
        graph.nodes += core.graph.node
        self._bins = core.graph.output[0].type.tensor_type.shape.dim[-1].dim_value
        ends = {CORE_INPUT: (1, self._side, self._side, 3), SCORER_OUTPUT: (1, self._bins)}
        given, shares = (
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)]
            for name, shape in ends.items()
        )
        self._program = backend.load(graph.model(given, shares))

    def self_check_result(self) -> Array:
        return 255 * self.shares(self_check.picture(), 255)

    def shares(self, picture: Array, white: float) -> Array:
        """Return the probability of each score bin, for each crop."""
        return self.shares_of_crops(crops_of(picture, white, self._side))

    def shares_of_crops(self, crops: Iterable[Array]) -> Array:
        rows = []
        for crop in crops:
            rows.append(np.empty(self._bins, np.float32))
            self._program({CORE_INPUT: crop}, {SCORER_OUTPUT: rows[-1]})
        return np.array(rows)

    def score(self, picture: Array, white: float) -> float:
        return pooled_score(self.shares(picture, white))


def pooled_score(shares: Array) -> float:
    """Return a frame's score from the shares of its crops."""
    bins = len(BIN_SCORES)
    if shares.shape[1] > bins:  # what goes to the extra bin is missing from the crop's weight
        pooled = shares[:, :bins].sum(0, np.float64) + 1e-12
        return float(pooled @ BIN_SCORES / pooled.sum())
    # With no weights, average the squared errors. In a mean score, a black border would hide noise.
    errors = 10 ** (shares @ BIN_SCORES * (-DB_PER_POINT / 10))
    return float(np.log10(errors.mean()) * (-10 / DB_PER_POINT))


def crops_of(picture: Array, white: float, side: int) -> Iterator[Array]:
    """Yield evenly spread crops at the picture's own scale. Shrinking would reduce the noise."""
    picture = np.atleast_3d(picture)
    if min(picture.shape[:2]) < side:
        missing = [(0, max(0, side - length)) for length in picture.shape[:2]]
        picture = np.pad(picture, [*missing, (0, 0)], "symmetric")

    def starts(length: int) -> Array:
        count = min(_MOST_CROPS_A_SIDE, int(np.ceil(length / side - _OVERHANG)))
        middles = (np.arange(count) + 0.5) * length / count
        return np.clip(middles - side / 2, 0, length - side).astype(int)

    for top, left in itertools.product(*map(starts, picture.shape[:2])):
        crop = np.empty((1, side, side, 3), np.float32)
        crop[0] = picture[top : top + side, left : left + side]
        crop *= np.float32(1 / white)
        yield crop.clip(max=1, out=crop)  # outliers can be far above white
