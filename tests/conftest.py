import os
import subprocess
import sys
from importlib.util import find_spec

import pytest
import standin
from hypothesis import settings

from whitener_edge import Denoiser
from whitener_edge.offline import clean
from whitener_edge.phantom import Phantom
from whitener_edge.runtime.backends import cuda_driver
from whitener_edge.runtime.backends.engines import Engines
from whitener_edge.runtime.bundle import Bundle
from whitener_edge.runtime.graphs.frame_format import FrameFormat
from whitener_edge.runtime.graphs.wrapping import wrap

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


REAL_DRIVER = cuda_driver._driver


def pytest_configure():
    """The workers of pytest-xdist share the cores, so their libraries' threads must not spin."""
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")


@pytest.fixture(scope="session", autouse=True)
def _on_the_cpu(tmp_path_factory):
    """A test sees a GPU only if it asks for one, and never the user's engine cache."""

    def missing():
        raise OSError

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cuda_driver, "_driver", missing)
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def real_driver(monkeypatch):
    monkeypatch.setattr(cuda_driver, "_driver", REAL_DRIVER)


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """A stand-in GPU with TensorRT and pycuda, and an empty engine cache."""
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "cache")
    return standin.install(monkeypatch)


@pytest.fixture
def rtx_build():
    """Builds an engine with the real TensorRT-RTX, which needs no GPU for that."""
    pytest.importorskip("tensorrt_rtx", reason="needs the dev extra on x86-64 Linux")
    engines = Engines(cuda_driver.Gpu("none", "", 0, False))
    return lambda model: engines.build(model.SerializeToString(), for_this_gpu=False)


@pytest.fixture
def rtx_build_if_here(request):
    """Builds each of a bundle's TensorRT graphs."""

    def build(folder):
        bundle, frames = Bundle(folder), FrameFormat(101, 203, blend=True)
        for precision in bundle.precisions("tensorrt") if find_spec("tensorrt_rtx") else ():
            core = bundle.core(precision, "tensorrt")
            request.getfixturevalue("rtx_build")(
                wrap(core, bundle.manifest.size_rule, frames, False)
            )

    return build


# The same calibration on fewer examples. One test of the export command has them all.
QUICK_CALIBRATION = {
    "whitener_edge.calibration.examples._GENERATED": 24,
    "whitener_edge.calibration.examples._HARD_PATTERNS": 6,
    "whitener_edge.calibration.precision.quantise._WORK_PER_TRIAL": 0,
}


@pytest.fixture
def quick_calibration(monkeypatch):
    for name, value in QUICK_CALIBRATION.items():
        monkeypatch.setattr(name, value)


@pytest.fixture(scope="session")
def denoise():
    with Denoiser() as denoiser:
        yield denoiser


@pytest.fixture(scope="session")
def best():
    """What `clean` uses."""
    with Denoiser("best") as denoiser:
        yield denoiser


@pytest.fixture(scope="session")
def phantom():
    return Phantom(240, 320, seed=3)


@pytest.fixture
def cli(request, tmp_path):
    """Run the command in a scratch folder, and check its exit status."""
    start = ["-m", "whitener_edge"]
    if "quick_calibration" in request.fixturenames:
        lines = [
            f"import {name.rpartition('.')[0]}; {name} = {value}"
            for name, value in QUICK_CALIBRATION.items()
        ]
        start = ["-c", "\n".join([*lines, "from whitener_edge.cli.app import main; main()"])]

    def run(*arguments, status=0):
        command = [sys.executable, *start, *map(str, arguments)]
        done = subprocess.run(
            command,
            cwd=tmp_path,
            env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run


@pytest.fixture
def copy_to(tmp_path):
    """Clean at strength 0, after which nothing should have changed."""

    def copy(source, name, strength=0, **options):
        outcome = clean(source, tmp_path / name, strength=strength, precision="int8", **options)
        assert not outcome.problems
        return tmp_path / name

    return copy


@pytest.fixture
def pictures(phantom):
    return [phantom.noisy(number)[60:156, 80:208].copy() for number in range(8)]


@pytest.fixture
def saved(tmp_path):
    """Write a DICOM dataset."""

    def save(data, name="in.dcm"):
        data.save_as(tmp_path / name, enforce_file_format=True)
        return tmp_path / name

    return save


@pytest.fixture
def through(saved, copy_to):
    """Clean a DICOM dataset, and read the result."""
    pydicom = pytest.importorskip("pydicom", reason="needs the dicom extra")
    return lambda data, **how: pydicom.dcmread(copy_to(saved(data), "out.dcm", **how))
