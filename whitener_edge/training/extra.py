"""The libraries that the `train` extra brings."""

from importlib.util import find_spec

from whitener_edge.errors import TrainingError


def require_extra() -> None:
    if not all(map(find_spec, ("torch", "onnxscript", "skimage", "matplotlib", "jinja2"))):
        raise TrainingError('training needs its extra: in the checkout, run pip install ".[train]"')
