import av
import cv2
import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="needs the train extra")

from whitener_edge import Denoiser, WhitenerError
from whitener_edge.arrays import to_uint8
from whitener_edge.calibration.spots import Inventions
from whitener_edge.export.precisions import GraphSet
from whitener_edge.metrics import psnr
from whitener_edge.networks.edge import EdgeDenoiser
from whitener_edge.noise.noisy_frames import NoisyFrames
from whitener_edge.phantom import paint_tissue
from whitener_edge.runtime.bundle import Bundle
from whitener_edge.training.adaptation import adapt
from whitener_edge.training.adaptation.check import Verdict, judge
from whitener_edge.training.adaptation.choice import choose
from whitener_edge.training.run import starting_point

TISSUES = [to_uint8(paint_tissue(np.random.default_rng(seed), 160, 192)) for seed in range(7)]


def banded(clean, seed):
    rng = np.random.default_rng(seed)
    noise = rng.normal(0, 4, clean.shape) + rng.normal(0, 10, (len(clean), 1, 1))
    return to_uint8((clean + noise) / 255)


def cleaner_with(false_spots):
    return Verdict(-1, 0, 30, 32, 1, 1, False, Inventions(3, 0), Inventions(false_spots, 0))


def folder_of(folder, pictures):
    folder.mkdir()
    for number, picture in enumerate(pictures):
        cv2.imwrite(folder / f"{number}.png", picture)
    return folder


@pytest.fixture
def quick(monkeypatch, quick_calibration):
    monkeypatch.setattr("whitener_edge.training.adaptation.examples._GENERATED_PICTURES", 0)


def test_an_interrupted_run_resumes_and_gains_on_new_noise(tmp_path, quick, monkeypatch, denoise):
    with av.open(tmp_path / "scope.mkv", "w") as video:
        stream = video.add_stream("ffv1", 25, width=192, height=160, pix_fmt="bgr0")
        for number in range(12):
            picture = banded(TISSUES[number // 2], number // 2)
            video.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "bgr24")))
        video.mux(stream.encode())

    def interrupt(share, _):
        if share and share > 0.5:
            raise KeyboardInterrupt

    monkeypatch.setattr("whitener_edge.training.loop._SECONDS_PER_CHECKPOINT", 0)
    out, shares = tmp_path / "<b>scope", []
    with pytest.raises(KeyboardInterrupt):
        adapt(tmp_path / "scope.mkv", out, steps=100, report=interrupt)
    assert not out.exists()
    done = adapt(
        tmp_path / "scope.mkv", out, steps=100,
        report=lambda share, text: shares.extend([share] * text.startswith("fine-tuning")),
    )  # fmt: skip
    assert min(shares) > 0.5
    assert not list(tmp_path.glob("*.checkpoint"))

    assert done.verdict.is_gain
    assert done.repeated_share == 0.5
    noisy, clean = banded(TISSUES[6], 6), TISSUES[6]
    assert psnr(Denoiser(out, precision="int8")(noisy), clean) > psnr(denoise(noisy), clean) + 1
    assert Bundle(out).weights().keys() == Bundle("fast").weights().keys()
    page = done.report.read_text()
    assert "&lt;b&gt;scope" in page
    assert "<b>" not in page
    assert page.count("data:image/png") >= 5
    assert done.report.parent == tmp_path


def test_very_dark_grey_footage_with_no_gain_keeps_the_starting_model(
    cli, tmp_path, quick_calibration
):
    rng = np.random.default_rng(0)
    light = np.linspace(0, 0.04, 192)
    dark = [rng.poisson(light * each[..., 2]).astype(np.uint8) for each in TISSUES[:3]]
    folder_of(tmp_path / "dark", dark)
    said = cli("adapt", "dark", "--out", "mine", "--steps", 2).stdout
    assert "no gain shown, so kept fast" in said
    page = (tmp_path / "mine.report.html").read_text()
    assert all(
        text in page for text in ("holds the starting model", "started from fast", "Failed: ")
    )
    ours, fast = Bundle(tmp_path / "mine").weights(), Bundle("fast").weights()
    assert all(np.array_equal(ours[name], fast[name]) for name in fast)
    assert "--overwrite" in cli("adapt", "dark", "--out", "mine", status=1).stderr


def test_the_check_turns_down_a_worse_network():
    good, worse = (starting_point("fast", EdgeDenoiser)[0] for _ in range(2))
    worse.keep.bias.data += 0.5
    rng = np.random.default_rng(0)
    frames = [to_uint8((each + rng.normal(0, 12, each.shape)) / 255) for each in TISSUES[:3]]
    footage = NoisyFrames.of(frames, grey=False)
    assert judge(worse, good, footage, [2]).is_gain
    turned_down = judge(good, worse, footage, [2])
    assert turned_down.error_change > 0
    assert not turned_down.is_gain
    assert turned_down.invents_more
    assert 0.3 < turned_down.spots_before < turned_down.spots_after < 1.1


def test_smoothing_clean_footage_is_no_gain():
    gentle, smoothing = (starting_point("fast", EdgeDenoiser)[0] for _ in range(2))
    smoothing.keep.bias.data[3:] -= 0.2
    verdict = judge(gentle, smoothing, NoisyFrames.of(TISSUES[:3], grey=False), [2])
    assert verdict.unproven
    assert not verdict.is_gain


@pytest.mark.parametrize(("fast_up_to", "share"), [(1, 1), (0.87, 0.85), (0, 1)])
def test_a_network_nearer_the_start_is_taken_if_that_keeps_int8_whole(fast_up_to, share):
    start, tuned = EdgeDenoiser(), EdgeDenoiser()
    start.add.bias.data[:], tuned.add.bias.data[:] = 0, 1

    def gate(network):
        floats = ["keep"] * int(network.add.bias[0] > fast_up_to)
        return GraphSet({}, provenance={"layers_in_float": {"int8-cpu": floats}})

    choice = choose(start, tuned, lambda _: cleaner_with(0), gate)
    assert choice.tried.add.bias[0].item() == pytest.approx(share)


@pytest.mark.parametrize(("honest_up_to", "share"), [(0.92, 0.9), (0.5, 0)])
def test_a_network_that_invents_more_never_goes_into_the_bundle(honest_up_to, share):
    start, tuned = EdgeDenoiser(), EdgeDenoiser()
    start.add.bias.data[:], tuned.add.bias.data[:] = 0, 1
    choice = choose(
        start,
        tuned,
        judge=lambda network: cleaner_with(40 * int(network.add.bias[0] > honest_up_to)),
        gate=lambda network: GraphSet({}, provenance={"share": network.add.bias[0].item()}),
    )
    assert choice.graphs.provenance["share"] == pytest.approx(share)
    assert ("invents more" in str(choice.verdict)) == (share == 0)


def test_deep_frames_are_measured_on_one_scale():
    frames = [banded(each, seed) for seed, each in enumerate(TISSUES[:3])]
    frames[0] //= 3
    usual = NoisyFrames.of(frames, grey=False).noise
    deep = NoisyFrames.of([each * np.uint16(16) for each in frames], grey=False).noise
    assert deep.deviation == pytest.approx(usual.deviation, rel=0.1)


@pytest.mark.parametrize(
    ("pictures", "cause"),
    [
        ([], "holds no picture or video"),
        ([np.full((128, 128), level, np.uint8) for level in range(0, 250, 40)], "7 are flat"),
        (6 * [banded(TISSUES[0], 0)], "5 are repeats"),
        ([banded(each[:40], 0) for each in TISSUES], "192x40 is too small"),
        (None, "cannot read"),
    ],
)
def test_useless_footage_is_refused_before_training(tmp_path, pictures, cause):
    footage = folder_of(tmp_path / "footage", pictures or [])
    if pictures is None:
        (footage / "scope.mp4").write_bytes(b"not a video")
    with pytest.raises(WhitenerError, match=cause):
        adapt(footage, tmp_path / "mine")
    assert list(tmp_path.iterdir()) == [footage]
