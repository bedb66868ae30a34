"""Reading a folder of clean pictures to train on."""

from pathlib import Path

import cv2
import numpy as np

from whitener_edge import media
from whitener_edge.arrays import Array, to_uint8
from whitener_edge.errors import TrainingError
from whitener_edge.frames.value_range import range_of
from whitener_edge.media.pictures.files import list_pictures
from whitener_edge.noise.noisy_frames import SMALLEST_SIDE

_HELD_OUT_SHARE = 0.05


def read_clean_pictures(folder: Path) -> tuple[list[Array], list[Array]]:
    """Return the training pictures and the held-out pictures, as uint8 BGR."""
    pictures = [_read_clean(path) for path in list_pictures(folder, recursive=True)]
    # The last names are held out together, because neighbours are often frames of one video.
    split = len(pictures) - round(_HELD_OUT_SHARE * len(pictures))
    return pictures[:split], pictures[split:]


def _read_clean(path: Path) -> Array:
    with media.open(path) as file:
        picture = next(file.frames()).pixels
    if min(picture.shape[:2]) < SMALLEST_SIDE:
        raise TrainingError(
            f"{path} is too small to train on: each side needs {SMALLEST_SIDE} pixels"
        )
    if picture.itemsize > 1:
        values = range_of(picture).nominal()
        picture = to_uint8(values.above_black(picture) / values.span)
    if picture.ndim == 2:
        return cv2.cvtColor(picture, cv2.COLOR_GRAY2BGR)
    return np.ascontiguousarray(picture)
