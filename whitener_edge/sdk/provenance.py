"""The provenance: one line in each output that says which model and settings made it."""

import re
from importlib import metadata
from typing import NamedTuple

from whitener_edge.sdk.denoiser import Denoiser

# The start of the line that `clean` writes. A live recording's line does not match, because a
# recording counts as an original.
CLEANED_MARK = re.compile(rb"whitener-edge \d[\w.+]*: model ")


class Provenance(NamedTuple):
    text: str  # in ASCII, which every format holds. It has no path, since that may name a patient.
    is_denoised: bool

    def after(self, earlier: str | None) -> str:
        """Append this line to the provenance that a file already has."""
        return "; ".join(filter(None, [earlier, self.text]))


def provenance_of(denoiser: Denoiser, *settings: str, live: bool = False) -> Provenance:
    info, blend = denoiser.info, denoiser._blend
    parts = [
        f"model {denoiser.model_label}",
        f"{info.precision} with {info.backend} on {info.device}",
        f"{blend}" + " (not denoised)" * blend.is_off,
        *settings,
        f"temporal {denoiser.temporal_label}",
        f"bit depth {denoiser.bit_depth}" if denoiser.bit_depth else "",
    ]
    maker = f"whitener-edge {metadata.version('whitener-edge')}" + " live" * live
    text = f"{maker}: {', '.join(filter(None, parts))}"
    return Provenance(text.encode("ascii", "replace").decode(), not blend.is_off)
