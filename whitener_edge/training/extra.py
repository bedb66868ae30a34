"""The libraries that the `train` extra brings."""

from importlib.util import find_spec

from whitener_edge.errors import TrainingError


def require_extra(*also: str) -> None:
    if not all(map(find_spec, ("torch", "onnxscript", *also))):
        raise TrainingError('training needs its extra: in the checkout, run pip install ".[train]"')
