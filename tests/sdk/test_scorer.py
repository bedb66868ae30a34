import json
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import with_sensor_noise, with_white_noise, write_video

from whitener_edge import Denoiser, QualityScorer, WhitenerError
from whitener_edge.arrays import to_uint8
from whitener_edge.calibration.examples import generated_frames
from whitener_edge.calibration.gates.scorer import ScorerGate
from whitener_edge.metrics import psnr, rank_correlation
from whitener_edge.phantom import paint_tissue
from whitener_edge.runtime.bundle import Bundle


@pytest.fixture(scope="module")
def scorer():
    with QualityScorer(precision="fp32") as opened:
        yield opened


@pytest.fixture(scope="module")
def tissue():
    return to_uint8(paint_tissue(np.random.default_rng(9), 256, 256))


@pytest.fixture(scope="module")
def versions(tissue, denoise):
    noisy = with_sensor_noise(tissue)
    return [
        *(with_white_noise(tissue, level) for level in (50, 20, 5)),
        noisy,
        denoise(noisy),
        *(cv2.GaussianBlur(noisy, (0, 0), width) for width in (0.7, 1.5, 4, 8)),
    ]


def test_the_score_follows_psnr(scorer, tissue, versions):
    scores = list(map(scorer, versions))
    assert rank_correlation(scores, [psnr(each, tissue) for each in versions]) > 0.8
    assert scores[3] < scores[4] > scores[-1]


@pytest.mark.parametrize("precision", ["int8", "fp16"])
def test_reduced_precisions_agree(scorer, versions, precision):
    with QualityScorer(precision=precision) as reduced:
        assert np.allclose(list(map(reduced, versions)), list(map(scorer, versions)), atol=0.25)


def test_a_black_border_does_not_hide_noise(scorer, tissue):
    noisy = with_white_noise(tissue, 25)
    assert scorer(np.pad(noisy, [(0, 0), (256, 0), (0, 0)])) < scorer(noisy) + 0.6


def test_depth_order_and_strides_change_nothing(scorer, versions):
    frame = versions[3]
    wanted = pytest.approx(scorer(frame), abs=0.02)
    assert scorer(frame * np.uint16(257)) == wanted
    assert scorer(frame.astype(np.uint16) * 4, bit_depth=10) == wanted
    assert scorer(np.asfortranarray(frame)) == wanted
    assert QualityScorer(precision="fp32", channels="rgb")(frame[..., ::-1]) == wanted
    assert scorer(frame[..., 1]) == scorer(np.dstack(3 * [frame[..., 1]]))


@given(st.integers(1, 700), st.integers(1, 700), st.sampled_from([(), (1,), (3,)]), st.booleans())
def test_any_frame_gets_a_score(scorer, height, width, channels, flat):
    frame = np.random.default_rng(0).integers(1 if flat else 256, size=(height, width, *channels))
    score = scorer(frame.astype(np.uint8))
    assert type(score) is float
    assert 0 <= score <= 10


def test_threads_share_one(scorer, versions):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(scorer, versions)) == list(map(scorer, versions))


def test_mistakes_are_named(scorer):
    with pytest.raises(WhitenerError, match="iqa is a scorer model, and this needs a denoiser"):
        Denoiser("iqa")
    with pytest.raises(WhitenerError, match="needs a scorer model, such as dip-stop, iqa"):
        QualityScorer("fast")
    with pytest.raises(WhitenerError, match="uint8 or uint16"):
        scorer(np.zeros((8, 8)))
    with pytest.raises(WhitenerError, match="stated bit depth"):
        scorer(np.full((8, 8), 4000, np.uint16), bit_depth=10)
    with QualityScorer() as closed:
        pass
    with pytest.raises(WhitenerError, match="closed"):
        closed(np.zeros((8, 8), np.uint8))


def test_the_command_scores_each_frame(cli, tmp_path, scorer, versions):
    (tmp_path / "in").mkdir()
    write_video(tmp_path / "in/b.mkv", versions[:3])
    cv2.imwrite(str(tmp_path / "in/a.png"), versions[3])
    frames = json.loads(cli("score", "in", "--json", "--precision", "fp32").stdout)["frames"]
    assert [(each["file"], each["frame"]) for each in frames] == [
        ("a.png", 1), ("b.mkv", 1), ("b.mkv", 2), ("b.mkv", 3),
    ]  # fmt: skip
    wanted = [scorer(versions[number]) for number in (3, 0, 1, 2)]
    assert [each["score"] for each in frames] == pytest.approx(wanted, abs=1e-3)

    (tmp_path / "in/c.png").write_bytes(b"damaged")
    done = cli("score", "in", status=1)
    assert "mean of 4 frames" in done.stdout
    assert "c.png" in done.stderr
    assert "does not exist" in cli("score", "missing.png", status=1).stderr


def test_the_gate_refuses_a_graph_that_ranks_otherwise():
    bundle = Bundle("iqa")
    core, spoilt = bundle.core("fp32", "cpu"), bundle.core("fp32", "cpu")
    for tensor in sorted(spoilt.graph.initializer, key=lambda each: len(each.raw_data))[-12:]:
        tensor.raw_data = np.frombuffer(tensor.raw_data, np.float32)[::-1].tobytes()
    gate = ScorerGate(core, bundle.manifest.size_rule, generated_frames(held_out=True)[:8])
    assert all(row.passed for row in gate("same", core, "cpu"))
    assert not gate("spoilt", spoilt, "cpu")[0].passed


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_tensorrt_builds_it(rtx_build, precision):
    assert rtx_build(Bundle("iqa").core(precision, "tensorrt"))


def test_rank_correlation_shares_ranks_among_ties():
    assert rank_correlation([1, 2, 3], [10, 20, 300]) == 1
    assert rank_correlation([1, 2, 3, 4], [5, 5, 2, 1]) == pytest.approx(-0.9487, abs=1e-4)
    assert rank_correlation([1, 2], [3, 3]) == 0
