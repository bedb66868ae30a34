"""Optional parts of the package, and the one error for a part that is not installed."""

import importlib
from importlib.util import find_spec
from typing import Any

from whitener_edge.errors import BackendError, NotInstalledError, first_line

# For each extra, the modules that show that it is installed.
_MODULES = {"cluster": ["distributed"], "dicom": ["pydicom"], "train": ["torch", "onnxscript"]}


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


def require_full_install(needed_by: str) -> None:
    """The core install has only `Denoiser` and its streams."""
    if not find_spec("av"):
        raise NotInstalledError(
            f"{needed_by} is not part of the core install; in the checkout, run pip install ."
        )


def import_if_installed(module: str) -> Any:
    """Return None if the module is missing. One that is installed and fails to load is an error."""
    try:
        return importlib.import_module(module)
    except (ImportError, OSError) as error:
        if isinstance(error, ModuleNotFoundError) and error.name in (module, module.split(".")[0]):
            return None
        raise BackendError(
            f"{module} is installed, but does not load: {first_line(error)}"
        ) from error
