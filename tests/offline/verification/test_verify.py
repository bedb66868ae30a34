"""`verify` passes the shipped model, and each harm fails the check that is there for it."""

import json
import subprocess
import sys

import cv2
import numpy as np
import pytest
from samples import with_sensor_noise, write_video

from whitener_edge import Denoiser, WhitenerError
from whitener_edge.offline.verification import limits
from whitener_edge.offline.verification.command import _Trials
from whitener_edge.offline.verification.sampling import sample_footage
from whitener_edge.offline.verification.subject import Subject
from whitener_edge.phantom import Phantom
from whitener_edge.verify import VerificationError, verify

PHANTOM = Phantom(192, 256, seed=5)
FRAMES = [with_sensor_noise(PHANTOM.clean(number), seed=number) for number in range(8)]


def folder_of(folder, pictures):
    folder.mkdir(exist_ok=True)
    for number, picture in enumerate(pictures):
        cv2.imwrite(str(folder / f"{number}.png"), picture)
    return folder


@pytest.fixture(scope="module", autouse=True)
def _fewer_trials():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("whitener_edge.offline.verification.known_truth._PIXELS", 300_000)
        patch.setattr("whitener_edge.offline.verification.real_frames._PATCHES", 1200)
        yield


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    return folder_of(tmp_path_factory.mktemp("footage"), FRAMES)


@pytest.fixture(scope="module")
def trials(footage):
    return _Trials(sample_footage(footage), device=None)


def blur(frame, sigma=2.5):
    return cv2.GaussianBlur(frame, (0, 0), sigma)


def reddened(frame):
    """Turns dark specks red, as release 0.7.0 did."""
    darkness = (blur(frame, 5).astype(float) - blur(frame, 1)).mean(2).clip(0)
    return (frame + darkness[..., None] * [0, -0.3, 0.5]).clip(0, 255).astype(np.uint8)


def with_red_dots(frame):
    return cv2.circle(frame.copy(), (70, 60), 2, (40, 40, 230), -1)


HARMS = {
    "contrast kept by clear spots": blur,
    "detection lost against a blur": lambda frame: cv2.medianBlur(frame, 11),
    "most contrast of a painted finding": lambda f: cv2.addWeighted(f, 2, blur(f), -1, 0),
    "strengthened specks": lambda f: cv2.addWeighted(f, 3, blur(f, 4), -2, 0),
    "tint of grey findings": reddened,
    "false red spots": with_red_dots,
    "colour shift": lambda frame: cv2.add(frame, (0, 0, 4, 0)),
}


def failed_by(result):
    return {check.name for check in result.checks if not check.passed}


@pytest.mark.parametrize("check", HARMS)
def test_a_harm_fails_its_own_check(trials, denoise, check):
    subject = Subject(lambda: lambda frame: HARMS[check](denoise(frame)), is_stream=False)
    assert check in failed_by(trials.judge("harmful", subject))


def test_a_stream_that_lags_fails_on_its_ghosts(trials, denoise):
    def start():
        results = []

        def lagging(frame):
            results.append(denoise(frame))
            return cv2.addWeighted(results[-1], 0.75, results[-2:][0], 0.25, 0)

        return lagging

    result = trials.judge("lagging", Subject(start, is_stream=True))
    (ghost,) = (check for check in result.checks if check.name == "ghost of a spot")
    assert not ghost.passed
    assert ghost.value == pytest.approx(25, abs=6)


def test_a_function_that_changes_nothing_keeps_everything_and_fails_on_noise(trials):
    result = trials.judge("nothing", Subject(lambda: lambda frame: frame, is_stream=False))
    assert {cell.contrast_kept for cell in result.chart} == {100}
    assert all(cell.detected_after == cell.detected_before for cell in result.chart)
    assert "false red spots" in failed_by(result)
    red = {c.depth: c for c in result.chart if (c.shape, c.colour, c.size) == ("spot", "red", 5)}
    assert red[45].height_above_noise == pytest.approx(4.5 * red[10].height_above_noise, rel=0.1)
    assert red[10].detected_before < red[80].detected_before


def test_the_shipped_model_passes_and_the_report_shows_both_sides(footage, tmp_path):
    source = folder_of(tmp_path / "<b>scope", FRAMES)
    source.chmod(0o700)
    done = verify(source, report=tmp_path / "page.html")
    assert [(each.mode, failed_by(each)) for each in done.results] == [
        ("single frames", set()),
        ("stream", set()),
    ]
    assert done.passed
    assert {check.side for check in done.results[1].checks} == {"erased", "invented"}
    page = (tmp_path / "page.html").read_text()
    assert "&lt;b&gt;scope" in page
    assert "<b>" not in page
    assert page.count("data:image/png") >= 16
    assert not (tmp_path / "page.html").stat().st_mode & 0o077
    with pytest.raises(WhitenerError, match="already exists"):
        verify(source, report=tmp_path / "page.html")


def test_the_command_needs_no_torch_and_exits_1_if_a_model_fails(tmp_path):
    write_video(tmp_path / "scope.mkv", FRAMES)
    code = """if True:
        import sys
        from whitener_edge.cli.app import main
        from whitener_edge.offline.verification import known_truth, limits, real_frames
        sys.modules["torch"] = None
        known_truth._PIXELS, real_frames._PATCHES, limits._LEAST_KEPT = 100_000, 900, 100
        main()
    """
    command = [sys.executable, "-c", code, "verify", tmp_path / "scope.mkv", "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1, done.stderr
    said = json.loads(done.stdout)
    assert said["passed"] is False
    assert said["results"][0]["checks"][0]["passed"] is False
    assert said["results"][0]["chart"][0]["painted"] >= 8


@pytest.mark.parametrize("kind", ["deep grey", "grey stored in colour", "dicom"])
def test_other_kinds_of_footage_give_the_same_verdict(tmp_path, saved, kind):
    source = tmp_path / "in"
    if kind == "dicom":
        pytest.importorskip("pydicom", reason="needs the dicom extra")
        from dicoms import dataset

        source = saved(dataset(np.stack(FRAMES)[..., ::-1]))
    elif kind == "deep grey":
        folder_of(source, [200 + 15 * frame[..., 2].astype(np.uint16) for frame in FRAMES])
    else:
        folder_of(source, [frame[..., [2, 2, 2]] for frame in FRAMES])
    with Denoiser(temporal=False) as alone:
        ours, blurred = verify(source, [alone, blur]).results
    assert not failed_by(ours)
    assert "contrast kept by clear spots" in failed_by(blurred)


def test_a_long_video_is_sampled_from_end_to_end(tmp_path, monkeypatch):
    monkeypatch.setattr("whitener_edge.offline.verification.sampling._MOST_EXCERPTS", 4)
    frames = [np.zeros_like(FRAMES[0])] * 60 + FRAMES * 8
    write_video(tmp_path / "long.mkv", frames)
    excerpts = sample_footage(tmp_path / "long.mkv").excerpts
    assert [len(each.frames) for each in excerpts] == [4, 4]


def noise_around(level, deviation):
    rng = np.random.default_rng(0)
    return rng.normal(level, deviation, (6, 200, 200, 3)).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize(
    ("pictures", "cause"),
    [
        (noise_around(0, 0), "black or flat"),
        (noise_around(4, 3), "black or flat"),
        ([frame // 20 for frame in FRAMES], "too dark"),
        ([frame[:100] for frame in FRAMES], "256x100"),
        ([FRAMES[0][:130, :130]], "too small"),
    ],
)
def test_footage_that_cannot_be_judged_is_refused(tmp_path, pictures, cause):
    with pytest.raises(VerificationError, match=cause):
        verify(folder_of(tmp_path / "in", pictures), report=tmp_path / "page.html")
    assert not (tmp_path / "page.html").exists()


def test_with_no_clear_spot_there_is_no_pass():
    with pytest.raises(VerificationError, match="too noisy"):
        list(limits.checks_of_erasing([]))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"models": []}, "one or more"),
        ({"models": "fast"}, "list"),
        ({"models": ["iqa"]}, "scorer"),
        ({"models": [lambda frame: frame / 255]}, "like its frame"),
        ({"report": "page.txt"}, "html"),
    ],
)
def test_a_bad_request_is_named(footage, arguments, cause):
    with pytest.raises(WhitenerError, match=cause):
        verify(footage, **arguments)
