"""The designs of the merge, and which one a temporal model belongs to."""

from typing import NamedTuple

import onnx

from whitener_edge.errors import BundleError
from whitener_edge.runtime.graphs.builder import values_per_block

Coefficients = tuple[int | None, ...]  # columns of `blocks.cosine_columns`. Luma's are 0, 3, 6...
HISTORY = None  # takes the place of a coefficient, and shows the network how much has been merged


class MergeDesign(NamedTuple):
    """Temporal models are trained for one design, so a released design must never change."""

    # The three candidates: the change towards the previous result, what the denoiser removed, and
    # the block's own detail.
    change: Coefficients
    removed: Coefficients
    own: Coefficients
    # How many of the change's first coefficients are aligned to a fraction of a pixel, and how many
    # are compared to find that fraction.
    shifted: int = 0
    compared: int = 0

    @property
    def coefficients(self) -> Coefficients:
        return self.change + self.removed + self.own


# In the order of the error that a denoiser leaves in them.
_LUMA, _CHROMA = (0, 3, 12, 15, 6, 24, 18, 27, 9, 36, 30, 21, 39, 33), (1, 2, 13, 4, 14, 5)
_COARSE = (0, 1, 2, 3, 4, 5, 12, 13, 14, 15, 16, 17, 6, 24, 18, 27)

LIGHT = MergeDesign(
    change=(*_LUMA[:10], *_CHROMA),
    removed=(*_LUMA[:5], *_CHROMA[:2], HISTORY),
    own=_LUMA[:8],
    shifted=8,
    compared=1,
)
FINE = MergeDesign(
    change=(*_LUMA, *_CHROMA, 16, 17, 7, 25),
    removed=(*_LUMA[:13], *_CHROMA[:2], HISTORY),
    own=(*_LUMA[:10], *_CHROMA),
    shifted=12,
    compared=3,
)
WHOLE_PIXELS = MergeDesign(_COARSE, _COARSE, _COARSE)  # of releases 0.7 to 0.12
# By the number of values that the network takes for each block.
DESIGNS = {len(each.coefficients): each for each in (LIGHT, FINE, WHOLE_PIXELS)}


def design_of(core: onnx.ModelProto) -> MergeDesign:
    if (values := values_per_block(core)) not in DESIGNS:
        raise BundleError(
            f"the temporal model takes {values} values for each block, and this release has no "
            "such merge; upgrade whitener-edge"
        )
    return DESIGNS[values]
