"""`eval`, `bench` and the metrics behind them."""

import hashlib
import json

import cv2
import numpy as np
import pytest
from samples import write_video

from whitener_edge.metrics import psnr, ssim
from whitener_edge.runtime.bundle import Bundle


@pytest.fixture
def folders(tmp_path, phantom):
    for name, draw in (("noisy", phantom.noisy), ("clean", phantom.clean)):
        (tmp_path / name).mkdir()
        for number in range(2):
            cv2.imwrite(str(tmp_path / name / f"{number}.png"), draw(number))
    return tmp_path / "noisy", tmp_path / "clean"


def test_psnr_of_a_known_error():
    black = np.zeros((4, 4), np.uint8)
    assert psnr(black, black + 51) == pytest.approx(20 * np.log10(5))
    assert psnr(black, black) == 100


def test_ssim_agrees_with_scikit_image(phantom):
    peer = pytest.importorskip("skimage.metrics", reason="needs the dev extra")
    pair = phantom.noisy(0), phantom.clean(0)
    expected = peer.structural_similarity(
        *pair, channel_axis=2, gaussian_weights=True, use_sample_covariance=False
    )
    assert ssim(*pair) == pytest.approx(expected, abs=1e-4)


def test_eval_scores_folders_and_videos_alike(cli, tmp_path, folders, phantom, denoise):
    videos = [
        write_video(tmp_path / f"{draw.__name__}.mkv", [draw(0), draw(1)])
        for draw in (phantom.noisy, phantom.clean)
    ]
    stream = denoise.stream()
    expected = np.mean([psnr(stream(phantom.noisy(n)), phantom.clean(n)) for n in range(2)])
    for pair in (folders, videos):
        scores = json.loads(cli("eval", *pair, "--json").stdout)
        assert (scores["count"], scores["psnr"]) == (2, pytest.approx(expected))
        assert scores["ssim"] > scores["noisy_ssim"]
    assert f"{expected:.2f} dB" in cli("eval", *folders).stdout


def test_eval_refuses_what_does_not_pair_up(cli, tmp_path, folders, phantom):
    cv2.imwrite(str(folders[1] / "1.png"), phantom.clean(0)[:50])
    assert "(50, 320, 3)" in cli("eval", *folders, status=1).stderr
    (folders[1] / "1.png").unlink()
    assert "no 1.png" in cli("eval", *folders, status=1).stderr
    videos = [write_video(tmp_path / f"{n}.mkv", [phantom.clean(0)] * n) for n in (1, 2)]
    assert "ends after 1 frames" in cli("eval", *videos, status=1).stderr


def test_bench_reports_its_time_beside_the_peers(cli):
    timing = json.loads(cli("bench", "--size", "65x48", "--frames", 3, "--json").stdout)
    assert (timing["width"], timing["height"], timing["precision"]) == (65, 48, "int8")
    assert timing["speedup"] == pytest.approx(timing["opencv_nlm_ms"] / timing["p50_ms"])
    latency = timing["latency_ms"]
    assert timing["p50_ms"] == latency["p50"] <= latency["p90"] <= latency["p99"] <= latency["max"]
    assert timing["installed"]["numpy"] == np.__version__
    weights = (Bundle("fast").folder / "weights.safetensors").read_bytes()
    assert hashlib.sha256(weights).hexdigest() in timing["models"][0]["sha256"].values()
    checks = timing["self_checks"]
    assert [each["model"] for each in checks if each["psnr"] >= each["least_psnr"]] == [
        "fast",
        "temporal",
    ]
    assert "1280x720" in cli("bench", "--size", "large", status=2).stderr
