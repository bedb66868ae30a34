"""`Denoiser` and `QualityScorer` in a user's own processes."""

import multiprocessing
import pickle
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

from whitener_edge import Denoiser, QualityScorer, WhitenerError
from whitener_edge.runtime.bundle import Bundle


def test_both_work_in_a_pool(monkeypatch, tmp_path, pictures):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.chdir(shutil.copytree(Bundle("fast").folder, tmp_path / "mine").parent)
    denoise, score = Denoiser("mine", channels="rgb"), QualityScorer()
    denoise.strength, denoise.region = 0.5, (8, 8, 64, 64)
    monkeypatch.chdir(tmp_path.parent)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert np.array_equal(list(pool.map(denoise, pictures)), list(map(denoise, pictures)))
        assert list(pool.map(score, pictures)) == list(map(score, pictures))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_both_work_in_a_forked_data_loader(denoise, pictures):
    data = pytest.importorskip("torch.utils.data", reason="needs the train extra")
    score = QualityScorer(backend="onnxruntime")
    wanted = [score(denoise(each)) for each in pictures]
    loader = data.DataLoader(
        pictures,
        num_workers=1,
        collate_fn=lambda batch: score(denoise(batch[0])),
        multiprocessing_context="fork",
        timeout=60,
    )
    assert list(loader) == wanted


def test_copies_have_their_own_controls_and_their_own_end(denoise, pictures):
    first, second = (pickle.loads(pickle.dumps(denoise)) for _ in range(2))
    first.strength = 0
    first.close()
    assert np.array_equal(second(pictures[0]), denoise(pictures[0]))
    with pytest.raises(WhitenerError, match="closed"):
        pickle.dumps(first)


def test_a_copy_never_gets_other_weights(tmp_path):
    pickled = pickle.dumps(Denoiser(shutil.copytree(Bundle("fast").folder, tmp_path / "mine")))
    shutil.copytree(Bundle("best").folder, tmp_path / "mine", dirs_exist_ok=True)
    with pytest.raises(WhitenerError, match="has changed since"):
        pickle.loads(pickled)
