"""The DIP fits of one file. They are made before the file is cleaned, by any of the workers.

The chosen frames are first saved, so that no fit has to decode the recording.
"""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.errors import writing
from whitener_edge.frames.fields import FieldAxis, fields_of
from whitener_edge.offline.cleaning.archive.assignment import Watch
from whitener_edge.offline.dip.prior import DeepImagePrior
from whitener_edge.offline.dip.stop import Curve


class StoredFits:
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch

    def has_frame(self, number: int) -> bool:
        return self._path("frame", number).exists()

    def has_results(self, run: Sequence[int]) -> bool:
        return all(self._path("fit", number).exists() for number in run)

    def save_frame(self, number: int, pixels: Array, field_axis: FieldAxis) -> None:
        self._save("frame", number, pixels, field_axis)

    def fit(self, run: Sequence[int], prior: DeepImagePrior, watch: Watch) -> None:
        """Each fit of a run starts from the one before, so a stopped run is fitted again whole."""
        stream = prior.stream()
        for done, number in enumerate(run, 1):
            pixels, field_axis = self._load("frame", number)
            result, curves = np.empty_like(pixels), []
            for field in fields_of(pixels, field_axis):
                fit = stream(pixels[field], watch.abandoned)
                result[field] = fit.frame
                curves += fit.curves
            self._save("fit", number, result, curves)
            watch.note(done / len(run))
        for number in run:
            self._path("frame", number).unlink()

    def result(self, number: int) -> Array:
        return self._load("fit", number)[0]

    def curves(self, number: int) -> list[Curve]:
        return [Curve(*curve) for curve in self._load("fit", number)[1]]

    def _path(self, kind: str, number: int) -> Path:
        return self._scratch / f"dip-{kind}-{number}.npz"

    def _save(self, kind: str, number: int, pixels: Array, facts: object) -> None:
        path = self._path(kind, number)
        with writing(path):
            self._scratch.mkdir(parents=True, exist_ok=True)
            with (partial := path.with_suffix(".partial")).open("wb") as file:
                np.savez(file, pixels=pixels, facts=json.dumps(facts))
                file.flush()
                os.fsync(file)
            partial.replace(path)

    def _load(self, kind: str, number: int) -> tuple[Array, Any]:
        with np.load(self._path(kind, number)) as stored:
            return stored["pixels"], json.loads(stored["facts"].item())
