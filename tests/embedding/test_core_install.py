"""The core install, made by its own script."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
PROGRAM = """
import sys, numpy as np, whitener_edge
frames = np.load(sys.argv[1])
np.save(sys.argv[1], list(map(whitener_edge.Denoiser(channels="rgb").stream(), frames)))
whitener_edge.Denoiser(pixel_format="nv12", region=(2, 2, 8, 8))(np.zeros((24, 16), np.uint16))
try:
    whitener_edge.Pipeline
except whitener_edge.WhitenerError as error:
    print(error)
"""


def locked(name):
    return dict(re.findall(r"^([\w-]+)==(\S+)", (ROOT / name).read_text(), re.M))


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    if not os.environ.get("WHITENER_EDGE_NO_SKIPS"):
        pytest.skip("it downloads packages, so it runs only in .ci/run")
    folder = tmp_path_factory.mktemp("core") / "install"
    subprocess.run([ROOT / "tools/install_core.sh", folder, sys.executable], check=True)
    return folder


def test_the_core_has_the_versions_that_the_tests_run_with():
    assert locked("requirements-core.lock").items() <= locked("requirements.lock").items()


def test_it_is_small_gives_the_same_stream_and_lists_its_parts(core, tmp_path, denoise, pictures):
    assert sum(each.lstat().st_size for each in core.rglob("*")) < 220e6

    np.save(file := tmp_path / "frames.npy", np.array(pictures)[..., ::-1])
    said = subprocess.check_output([core / "bin/python", "-I", "-c", PROGRAM, file], text=True)
    assert "not part of the core install" in said
    assert np.array_equal(np.load(file)[..., ::-1], list(map(denoise.stream(), pictures)))

    sbom = json.loads((core / "sbom.cdx.json").read_text())
    parts = {each["name"].replace("_", "-"): each for each in sbom["components"]}
    assert parts.keys() == {"whitener-edge", *locked("requirements-core.lock")}
    assert not re.search(
        "GPL|General Public", str([each.get("licenses") for each in parts.values()])
    )
    assert not [each for each in core.rglob("*.so*") if re.search("av(codec|util)|x26", each.name)]
