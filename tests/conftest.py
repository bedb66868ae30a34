import subprocess
import sys

import pytest
from hypothesis import settings

from whitener_edge import Denoiser
from whitener_edge.phantom import Phantom

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def denoise():
    with Denoiser() as denoiser:
        yield denoiser


@pytest.fixture(scope="session")
def phantom():
    return Phantom(240, 320, seed=3)


@pytest.fixture
def cli(tmp_path):
    """Run the command in a scratch folder, and check its exit status."""

    def run(*arguments, status=0):
        command = [sys.executable, "-m", "whitener_edge", *map(str, arguments)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run
