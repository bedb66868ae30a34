"""Sending a `Denoiser` or a `QualityScorer` to another process. The model is loaded again there."""

import os
from functools import lru_cache
from typing import Any

from whitener_edge.errors import BundleError

_MODELS_KEPT = 4


def restored(kind: type, arguments: dict[str, Any], weights: str, own: dict[str, Any]) -> Any:
    """Return a copy that has the attributes of `own`.

    A pool pickles its function with every task, so all copies in a process share one loaded model.
    """
    loaded = _loaded(kind, tuple(arguments.items()), weights, os.getpid())
    copy: Any = object.__new__(kind)
    vars(copy).update(vars(loaded), **own)
    return copy


@lru_cache(_MODELS_KEPT)
def _loaded(kind: type, arguments: tuple[tuple[str, Any], ...], weights: str, _process: int) -> Any:
    loaded = kind(**dict(arguments))
    if loaded._weights != weights:
        raise BundleError(f"{loaded.info.model} has changed since this {kind.__name__} was pickled")
    return loaded
