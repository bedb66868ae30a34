import os
import signal
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
from samples import read_video, with_white_noise, write_video
from stopping import StopError, stop_after

pytest.importorskip("torch", reason="needs the train extra")

from whitener_edge.errors import ArgumentError
from whitener_edge.metrics import psnr
from whitener_edge.offline import DeepImagePrior, clean
from whitener_edge.offline.dip.presets import PRESETS

DEVIATIONS = (8, 30, 10, 12, 25, 9, 11, 8, 10, 14, 9, 8)


@pytest.fixture(autouse=True)
def _short_fits(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setitem(
        PRESETS, "default", replace(PRESETS["default"], first_check=10, most_steps=25)
    )


@pytest.fixture
def frames(pictures, denoise):
    tissue = denoise(pictures[0])[:48, :64]
    return [with_white_noise(tissue, level, seed) for seed, level in enumerate(DEVIATIONS)]


@pytest.fixture
def video(tmp_path, frames):
    return write_video(tmp_path / "in.mkv", frames)


@pytest.fixture
def folder(tmp_path, frames):
    (tmp_path / "in").mkdir()
    for number, frame in enumerate(frames, 1):
        cv2.imwrite(str(tmp_path / f"in/{number}.png"), frame)
    return tmp_path / "in"


def frames_of(path):
    if path.is_dir():
        files = sorted(path.glob("*.png"), key=lambda file: int(file.stem))
        return np.array([cv2.imread(str(file)) for file in files])
    return np.array([frame.to_ndarray(format="bgr24") for frame in read_video(path)])


def changed_by(dip, source, **options):
    """The numbers of the frames that differ from those of a plain job."""
    plain, fitted = (source.with_stem(name) for name in ("plain", "fitted"))
    clean(source, plain, precision="int8", overwrite=True, **options)
    outcome = clean(source, fitted, precision="int8", dip=dip, overwrite=True, **options)
    numbers = 1 + np.flatnonzero((frames_of(plain) != frames_of(fitted)).any((1, 2, 3)))
    assert outcome.fitted == len(numbers)
    return numbers.tolist()


@pytest.mark.parametrize("kind", ["video", "folder"])
@pytest.mark.parametrize(("dip", "numbers"), [("3,10-12", [3, 10, 11, 12]), ("worst:2", [2, 5])])
def test_only_the_chosen_frames_are_fitted(request, kind, dip, numbers):
    assert changed_by(dip, request.getfixturevalue(kind)) == numbers


def test_it_is_what_the_python_call_gives(tmp_path, video, frames):
    clean(video, tmp_path / "out.mkv", precision="fp32", dip="2", temporal=False)
    with DeepImagePrior("best", precision="fp32") as prior:
        assert (frames_of(tmp_path / "out.mkv")[1] == prior(frames[1]).frame).all()


def test_each_study_has_its_own_worst(tmp_path, folder, frames):
    write_video(folder / "more.mkv", frames[2:6])
    (folder / "0.png").write_bytes(b"damaged")
    outcome = clean(folder, tmp_path / "out", dip="worst:1", report=tmp_path / "report.html")
    assert (outcome.fitted, len(outcome.problems)) == (2, 1)
    page = (tmp_path / "report.html").read_text()
    assert "<strong>2.png</strong>:\nkept step" in page
    assert "<strong>Frame 3 at 0:00:00.1</strong>:\nkept step" in page
    assert page.count('<polyline class="stop"') == 2
    assert page.count(", fitted by Deep Image Prior</figcaption>") == 2


def test_fitted_frames_are_brightened_like_the_rest(tmp_path, frames):
    source = write_video(tmp_path / "in.mkv", [frame // 4 for frame in frames[:3]])
    assert changed_by("2", source, enhance=True) == [2]
    plain, fitted = (frames_of(tmp_path / f"{name}.mkv")[1] for name in ("plain", "fitted"))
    assert fitted.mean() > 1.5 * (frames[1] // 4).mean()
    assert psnr(fitted, plain) > 35


@pytest.mark.parametrize("kind", ["video", "folder"])
def test_a_stopped_job_goes_on_exactly(request, kind):
    source, estimates = request.getfixturevalue(kind), []
    whole, resumed = source.with_stem("whole"), source.with_stem("resumed")
    options = {"precision": "int8", "dip": "worst:4", "on_estimate": lambda *x: estimates.append(x)}
    clean(source, whole, **options)
    stop_after(7, source, resumed, **options)
    outcome = clean(source, resumed, **options)
    assert (outcome.fitted, outcome.resumed >= 6) == (4, True)
    assert (frames_of(whole) == frames_of(resumed)).all()
    assert [count for count, _ in estimates] == [4, 4]  # the resumed job has all of its fits
    assert all(seconds > 0 for _, seconds in estimates)


@pytest.mark.parametrize("stop", [5, 16, 18])
def test_fits_go_on_from_the_frame_before_and_still_resume_exactly(tmp_path, frames, stop):
    steady = [np.roll(frames[2], number, 1) for number in range(20)]
    source, options = write_video(tmp_path / "in.mkv", steady), {"precision": "fp32", "dip": "2-20"}
    clean(source, tmp_path / "whole.mkv", **options)
    stop_after(stop, source, tmp_path / "resumed.mkv", **options)
    assert clean(source, tmp_path / "resumed.mkv", **options).fitted == 19
    whole = frames_of(tmp_path / "whole.mkv")
    assert (whole == frames_of(tmp_path / "resumed.mkv")).all()


def test_each_fit_of_a_video_starts_from_the_one_before(tmp_path, frames):
    steady = [np.roll(frames[2], number, 1) for number in range(4)]
    source = write_video(tmp_path / "in.mkv", steady)
    clean(source, tmp_path / "out.mkv", precision="fp32", dip="2-4", temporal=False)
    alone = frames_of(tmp_path / "out.mkv")
    with DeepImagePrior("best", precision="fp32") as prior:
        stream = prior.stream()
        assert (alone[1:4] == [stream(frame).frame for frame in steady[1:4]]).all()
        assert (alone[3] != prior(steady[3]).frame).any()


def test_a_fit_keeps_what_the_earlier_frames_gave(tmp_path, phantom):
    scene = phantom.clean(0)[60:156, 80:208]
    source = write_video(tmp_path / "in.mkv", [with_white_noise(scene, 20, n) for n in range(8)])
    scores = []
    for temporal in (False, True):
        clean(source, tmp_path / f"{temporal}.mkv", dip="8", temporal=temporal)
        scores.append(psnr(frames_of(tmp_path / f"{temporal}.mkv")[7], scene))
    assert scores[1] > scores[0] + 0.5


def test_a_noisier_file_added_later_takes_the_place(tmp_path, folder, frames):
    stop_after(6, folder, tmp_path / "fitted", precision="int8", dip="worst:1")
    cv2.imwrite(str(folder / "13.png"), with_white_noise(frames[0], 50))
    assert changed_by("worst:1", folder) == [13]


def test_a_stop_between_fits_keeps_those_that_are_done(tmp_path, video):
    def stop_at_a_quarter(share, _):
        if share > 0.3:
            raise StopError

    counts = []
    options = {"dip": "2,5,8,11", "on_estimate": lambda count, _: counts.append(count)}
    with pytest.raises(StopError):
        clean(video, tmp_path / "out.mkv", progress=stop_at_a_quarter, **options)
    assert clean(video, tmp_path / "out.mkv", **options).fitted == 4
    assert sum(counts[1:]) < counts[0] == 4


def test_worst_passes_over_frames_that_are_not_worth_saving(tmp_path, frames):
    black, burnt = (with_white_noise(np.full(frames[0].shape, level), 45) for level in (0, 290))
    source = write_video(tmp_path / "in.mkv", [black, frames[1], frames[1], frames[4], black[::-1]])
    assert changed_by("worst:2", source, temporal=False) == [2, 4]
    lost = write_video(tmp_path / "lost.mkv", [black, burnt, np.zeros_like(black)])
    assert clean(lost, tmp_path / "out.mkv", dip="worst:3").fitted == 0


def test_a_rerun_fits_again_only_where_the_choice_has_changed(tmp_path, folder, frames):
    options = {"dip": "worst:1", "precision": "int8"}
    clean(folder, tmp_path / "out", **options)
    assert not clean(folder, tmp_path / "out", on_estimate=pytest.fail, **options).planned
    cv2.imwrite(str(folder / "13.png"), with_white_noise(frames[0], 50))
    assert clean(folder, tmp_path / "out", **options).planned == {
        "2.png": "changed",
        "13.png": "new",
    }
    clean(folder, tmp_path / "whole", **options)
    assert (frames_of(tmp_path / "out") == frames_of(tmp_path / "whole")).all()


def test_a_frame_past_the_end_is_refused_before_any_work(tmp_path, video):
    with pytest.raises(ArgumentError, match="names frame 13, but the input ends at frame 12"):
        clean(video, tmp_path / "out.mkv", dip="1,13")
    with pytest.raises(ArgumentError, match="need --dip"):
        clean(video, tmp_path / "out.mkv", dip_preset="paper")
    assert os.listdir(tmp_path) == ["in.mkv"]


def test_a_diverged_fit_is_named(monkeypatch, tmp_path, video):
    monkeypatch.setitem(PRESETS, "default", replace(PRESETS["default"], learning_rate=1e6))
    outcome = clean(video, tmp_path / "out.mkv", dip="4", report=tmp_path / "report.html")
    assert (outcome.diverged, outcome.problems) == (["in.mkv, frame 4"], [])
    assert "The fit diverged" in (tmp_path / "report.html").read_text()


def test_the_command_needs_no_value_for_all(cli, folder):
    done = cli("clean", "--dip", "in/2.png", "out.png")
    assert "fitting 1 frames will take about" in done.stderr
    assert b"DIP on all frames" in (folder.parent / "out.png").read_bytes()
    assert "worst:N" in cli("clean", "in", "out", "--dip", "wrost:2", status=2).stderr


def test_ctrl_c_does_not_wait_for_a_long_fit(tmp_path, video):
    command = [sys.executable, "-m", "whitener_edge", "clean", video, tmp_path / "out.mkv"]
    command += ["--dip", "--dip-preset", "paper"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "will take" in line)
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(1)
        process.send_signal(signal.SIGINT)
        assert "the same command resumes" in process.communicate(timeout=20)[1]
