"""Opening a media file with PyAV."""

from pathlib import Path
from typing import Any

import av

from whitener_edge.frames.checks import MAX_SIDE

PROVENANCE_TAG = "WHITENER_EDGE"  # says what made a video
# Opening a file decodes a few frames, whatever size they claim. Decoders pad their sides a little.
DECODING = {"max_pixels": str((MAX_SIDE + 64) ** 2)}


def open_container(path: Path, mode: str, **muxing: str) -> Any:
    options = DECODING if mode == "r" else {}
    # An absolute path cannot be mistaken for one of FFmpeg's protocols.
    return av.open(str(path.absolute()), mode, options=options, container_options=muxing)  # type: ignore[call-overload]
