"""Follow docs/development.md in a copy of the package: one new file, and one row in a table."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

import whitener_edge

PACKAGE = Path(whitener_edge.__file__).parent

BACKEND = """
from whitener_edge.runtime.backends.onnx_runtime import OnnxRuntime

class Own(OnnxRuntime):
    name = "own"
"""
FORMAT = """
import io
import numpy as np
from whitener_edge.media.pictures.page import PicturePage

def read(content):
    return PicturePage(np.load(io.BytesIO(content)))

def write(page):
    file = io.BytesIO()
    np.save(file, page.colours)
    return file.getvalue()
"""
RECIPE = """
import torch
from whitener_edge.training.run import Recipe, Stage

class Own(Recipe):
    name = identity = "own"
    learning_rate, pictures = 0.1, 0
    network = torch.nn.Linear(2, 2)

    def stages(self):
        yield Stage(self)

    def batch(self, rng, count):
        return [rng.random((count, 2), "float32")]

    def loss(self, inputs):
        return self.network(inputs).square().mean()

    def export(self, folder, training):
        folder.mkdir(exist_ok=True)
        (folder / "steps.txt").write_text(str(training["steps"]))
"""


@pytest.fixture
def extend(tmp_path):
    """The `cli` fixture runs in `tmp_path`, so it imports this copy."""
    copy = tmp_path / PACKAGE.name
    shutil.copytree(PACKAGE, copy)

    def add(source, table_file, table_start, row):
        table = copy / table_file
        table.with_name("own.py").write_text(source)
        before, after = table.read_text().split(f"\n{table_start}\n")
        folder = ".".join(table.parent.relative_to(tmp_path).parts)
        imports = f"from {folder} import own\n" if "own." in row else ""
        table.write_text(f"{before}\n{imports}{table_start}\n    {row},\n{after}")

    return add


def test_a_new_backend(extend, cli):
    row = 'BackendEntry("own", "cpu", "own:Own")'
    extend(BACKEND, "runtime/backends/__init__.py", "BACKENDS = (", row)
    done = cli("bench", "--backend", "own", "--size", "64x64", "--frames", 1, "--no-peer", "--json")
    assert json.loads(done.stdout)["backend"] == "own"


def test_a_new_picture_format(extend, cli, tmp_path, pictures):
    row = r'".npy": PictureFormat("npy", own.write, "deep", b"\x93NUMPY", own.read)'
    extend(FORMAT, "media/pictures/formats.py", "FORMATS = {", row)
    for folder in ("npy", "png"):
        (tmp_path / folder).mkdir()
    np.save(tmp_path / "npy/a.npy", pictures[0])
    cv2.imwrite(str(tmp_path / "png/a.png"), pictures[0])
    for folder in ("npy", "png"):
        cli("clean", folder, f"{folder}-clean")
    cleaned = np.load(tmp_path / "npy-clean/a.npy")
    assert np.array_equal(cleaned, cv2.imread(str(tmp_path / "png-clean/a.png")))
    assert not np.array_equal(cleaned, pictures[0])


def test_a_new_recipe(extend, cli, tmp_path):
    pytest.importorskip("torch", reason="needs the train extra")
    extend(RECIPE, "training/recipes/__init__.py", "RECIPES = {", '"own": RecipeEntry("own:Own")')
    (tmp_path / "data").mkdir()
    cli("train", "own", "data", "--out", "model", "--steps", 3)
    assert (tmp_path / "model/steps.txt").read_text() == "3"
    assert (tmp_path / "model.checkpoint").is_file()
