"""Optional parts of the package, and the one error for a part that is not installed."""

from importlib.util import find_spec

from whitener_edge.errors import NotInstalledError

# For each extra, the modules that show that it is installed.
_MODULES = {"dicom": ["pydicom"], "train": ["torch", "onnxscript"]}


def require_extra(extra: str, needed_by: str, *modules: str) -> None:
    """Raise `NotInstalledError` unless `modules`, or by default all of the extra, can be found."""
    for module in modules or _MODULES[extra]:
        if not find_spec(module):
            raise missing_extra(extra, needed_by, module)


def missing_extra(extra: str, needed_by: str, module: str) -> NotInstalledError:
    fix = f'in the checkout, run pip install ".[{extra}]"'
    if extra == "tensorrt":
        fix += "; on a Jetson, see docs/jetson.md"
    return NotInstalledError(f"{needed_by} needs {module}, which is missing; {fix}")
