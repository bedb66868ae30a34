import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import pytest
from samples import read_video, write_video
from stopping import stop_after

from whitener_edge.errors import ExistsError, MediaError
from whitener_edge.media.listing import LEDGER_NAME
from whitener_edge.offline import clean
from whitener_edge.offline.cleaning import spans
from whitener_edge.runtime.backends.onnx_runtime import OnnxRuntime

# Says when the frames begin, and commits often, so that a short video can be killed many times.
KILLABLE = """
import sys
from whitener_edge.offline import clean
from whitener_edge.offline.cleaning import journal
journal._SECONDS_PER_COMMIT = 0.002
clean(*sys.argv[1:], model="fast", progress=lambda share, frames: print(frames, flush=True))
"""


@pytest.fixture
def video(tmp_path, pictures):
    return write_video(tmp_path / "in.mkv", pictures * 3, sound="flac")


@pytest.fixture
def study(tmp_path, pictures):
    (tmp_path / "study").mkdir()
    for number, picture in enumerate(pictures * 2):
        cv2.imwrite(str(tmp_path / f"study/{number}.png"), picture)
    return tmp_path / "study"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != LEDGER_NAME}


def test_twenty_kills_change_nothing(tmp_path, pictures):
    source = write_video(tmp_path / "in.avi", pictures * 150, "mjpeg", "yuvj420p", sound="mp3")
    target, chance, firsts = tmp_path / "out.mkv", random.Random(0), []
    for _ in range(20):
        command = [sys.executable, "-c", KILLABLE, source, target]
        hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=hidden) as process:
            firsts.append(int(process.stdout.readline()))
            for _ in range(chance.randrange(20)):
                process.stdout.readline()
            time.sleep(chance.uniform(0, 0.005))
            process.kill()
        assert not target.exists()
    assert firsts == sorted(firsts)
    outcome = clean(source, target, model="fast")
    assert outcome.resumed > 20
    clean(source, tmp_path / "whole.mkv", model="fast", precision=outcome.info.precision)
    assert target.read_bytes() == (tmp_path / "whole.mkv").read_bytes()
    assert sorted(os.listdir(tmp_path)) == ["in.avi", "out.mkv", "whole.mkv"]


def test_ctrl_c_says_how_to_go_on(tmp_path, pictures):
    source = write_video(tmp_path / "in.avi", pictures * 500, "mjpeg", "yuvj420p")
    command = [sys.executable, "-m", "whitener_edge", "clean", source, tmp_path / "out.mkv"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while not any(each.stat().st_size > 1e5 for each in tmp_path.glob(".*/*/*/*.sqlite")):
            assert process.poll() is None
            time.sleep(0.005)
        process.send_signal(signal.SIGTERM)
        assert "the same command resumes" in process.stderr.read()
    assert process.returncode
    assert not (tmp_path / "out.mkv").exists()


@pytest.mark.parametrize(("room", "frames_fit"), [(300_000, False), (2_200_000, True)])
def test_a_full_disk_loses_nothing(tmp_path, pictures, room, frames_fit):
    source = write_video(tmp_path / "in.mkv", pictures * 8, sound="pcm_f64le", seconds=30)
    clean(source, whole := tmp_path / "whole.mkv")
    done = subprocess.run(
        [sys.executable, "-m", "whitener_edge", "clean", source, tmp_path / "out.mkv"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
        capture_output=True, text=True, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
    )  # fmt: skip
    assert done.returncode == 1
    assert "free some space" in done.stderr.splitlines()[-1]
    assert not (tmp_path / "out.mkv").exists()
    outcome = clean(source, tmp_path / "out.mkv")
    assert (outcome.resumed == 64) == frames_fit
    assert (tmp_path / "out.mkv").read_bytes() == whole.read_bytes()


@pytest.mark.parametrize("enhance", [False, True])
def test_a_deep_video_that_turns_dark_resumes_exactly(tmp_path, pictures, enhance):
    frames = [np.uint16(each[..., 1]) * (16 if n < 2 else 2) for n, each in enumerate(pictures * 2)]
    source = write_video(tmp_path / "in.mkv", frames, pix_fmt="gray16le", given="gray16le")
    stop_after(6, source, tmp_path / "out.mkv", enhance=enhance)
    assert clean(source, tmp_path / "out.mkv", enhance=enhance).resumed == 5
    clean(source, tmp_path / "whole.mkv", enhance=enhance)
    assert (tmp_path / "out.mkv").read_bytes() == (tmp_path / "whole.mkv").read_bytes()


def test_a_resumed_mp4_has_every_frame(tmp_path, pictures, best):
    source = write_video(tmp_path / "in.mkv", pictures * 12)
    stop_after(70, source, tmp_path / "out.mp4")
    assert clean(source, tmp_path / "out.mp4").resumed
    frames = read_video(tmp_path / "out.mp4")
    assert [round(frame.time * 25) for frame in frames] == list(range(96))
    for frame, wanted in zip(frames, map(best.stream(), pictures * 12), strict=True):
        assert np.abs(frame.to_ndarray(format="bgr24") - wanted.astype(int)).mean() < 2.5


@pytest.mark.parametrize(
    "change",
    [
        {"strength": 0.5}, {"enhance": True}, {"model": "fast"}, {"temporal": False},
        {"sequence": True}, {"format": "mkv"},
    ],
)  # fmt: skip
def test_work_under_other_settings_is_discarded_only_on_request(tmp_path, video, change):
    for name in ("kept.mkv", "discarded.mkv"):
        stop_after(10, video, tmp_path / name)
    with pytest.raises(ExistsError, match=f"another --{next(iter(change))};.*--restart"):
        clean(video, tmp_path / "kept.mkv", overwrite=True, **change)
    assert clean(video, tmp_path / "kept.mkv").resumed == 9
    assert clean(video, tmp_path / "discarded.mkv", restart=True, **change).resumed == 0


def test_work_on_another_file_or_by_another_release_is_kept_too(tmp_path, video, monkeypatch):
    stop_after(10, video, tmp_path / "out.mkv")
    with pytest.raises(ExistsError, match="another input"):
        clean(shutil.copy(video, tmp_path / "other.mkv"), tmp_path / "out.mkv")
    with monkeypatch.context() as patch:
        patch.setattr("importlib.metadata.version", lambda _: "99")
        with pytest.raises(ExistsError, match="another release"):
            clean(video, tmp_path / "out.mkv")
    assert clean(video, tmp_path / "out.mkv").resumed == 9


def test_another_input_starts_afresh(tmp_path, video, pictures, best):
    stop_after(10, video, tmp_path / "out.mkv")
    before = video.stat()
    write_video(video, pictures[::-1] * 3, sound="flac")
    os.utime(video, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert clean(video, tmp_path / "out.mkv").resumed == 0
    first = read_video(tmp_path / "out.mkv")[0].to_ndarray(format="bgr24")
    assert np.array_equal(first, best(pictures[-1]))


def test_the_job_remembers_what_auto_chose(tmp_path, video, monkeypatch):
    monkeypatch.setattr(OnnxRuntime, "preferred", ("fp32",))
    stop_after(10, video, tmp_path / "out.mkv")
    monkeypatch.setattr(OnnxRuntime, "preferred", ("int8",))
    outcome = clean(video, tmp_path / "out.mkv")
    assert (outcome.info.precision, outcome.resumed) == ("fp32", 9)


@pytest.fixture
def _short_spans(monkeypatch):
    monkeypatch.setattr(spans, "_LENGTH", 5)
    monkeypatch.setattr(spans, "_LEAD", 2)


@pytest.mark.usefixtures("_short_spans")
@pytest.mark.parametrize("stop", [4, 6, 9, 13])
def test_a_stop_anywhere_in_a_span_changes_nothing(tmp_path, study, video, stop):
    for source, read in ((study, contents), (video, Path.read_bytes)):
        whole, resumed = source.with_stem("whole"), source.with_stem("resumed")
        clean(source, whole, model="fast", sequence=True)
        stop_after(stop, source, resumed, model="fast", sequence=True)
        assert clean(source, resumed, model="fast", sequence=True).resumed >= stop - 1
        assert read(resumed) == read(whole)


@pytest.mark.usefixtures("_short_spans")
def test_each_span_starts_early_and_a_sequence_is_cleaned_as_a_video_is(
    tmp_path, study, video, pictures, best
):
    clean(video, tmp_path / "out.mkv")
    clean(study, tmp_path / "out", sequence=True)
    *_, wanted = map(best.stream(), pictures[3:6])
    assert (wanted != best(pictures[5])).any()
    assert np.array_equal(read_video(tmp_path / "out.mkv")[5].to_ndarray(format="bgr24"), wanted)
    assert np.array_equal(cv2.imread(str(tmp_path / "out/5.png")), wanted)


@pytest.mark.usefixtures("_short_spans")
@pytest.mark.parametrize(
    ("sequence", "kept"), [(True, [0, 1, 5, 6, 8, 9, 10]), (False, [0, 1, 3, 4, 5, 6, 8, 9, 10])]
)
def test_a_folder_redoes_only_what_changed_and_what_drew_on_that(
    tmp_path, study, pictures, sequence, kept
):
    stop_after(12, study, tmp_path / "out", sequence=sequence)
    assert not (tmp_path / "out").exists()
    cv2.imwrite(str(study / "2.png"), pictures[7])
    (study / "11.png").unlink()
    (emptied,) = tmp_path.glob(".out*/*/7.png")
    emptied.write_bytes(b"")  # as after a power cut
    planned = clean(study, tmp_path / "out", sequence=sequence).planned
    # Some of the later pictures were also written before the stop.
    assert [number for number in range(11) if f"{number}.png" not in planned] == kept
    clean(study, tmp_path / "whole", sequence=sequence)
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")


def test_a_stop_while_the_files_are_moved_is_finished_too(tmp_path, study, monkeypatch):
    (target := tmp_path / "out").mkdir()
    moves, replace = iter(range(5)), os.replace

    def replace_five(*paths):
        if next(moves, None) is None:
            raise KeyboardInterrupt
        replace(*paths)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", replace_five)
        with pytest.raises(KeyboardInterrupt):
            clean(study, target)
    with pytest.raises(ExistsError):
        clean(study, target, strength=0.5)
    assert clean(study, target).resumed == 16
    assert contents(target).keys() == contents(study).keys()


def test_an_earlier_output_stays_until_the_new_one_is_whole(tmp_path, video):
    (target := tmp_path / "out.mkv").write_text("earlier")
    stop_after(10, video, target, overwrite=True)
    with pytest.raises(ExistsError):
        clean(video, target)
    assert target.read_text() == "earlier"
    assert clean(video, target, overwrite=True).resumed == 9


def test_a_file_that_appears_meanwhile_is_not_replaced(tmp_path, video):
    target = tmp_path / "out.mkv"
    with pytest.raises(ExistsError):
        clean(video, target, progress=lambda *_: target.write_text("precious"))
    assert target.read_text() == "precious"
    assert clean(video, target, overwrite=True).resumed == 24


def test_damaged_work_is_named(tmp_path, video):
    stop_after(10, video, tmp_path / "out.mkv")
    (journal,) = tmp_path.glob(".out*/job.sqlite")
    journal.write_text("rubbish" * 999)
    with pytest.raises(MediaError, match=r"delete .*\.partial"):
        clean(video, tmp_path / "out.mkv")


def test_two_jobs_do_not_share_an_output(tmp_path, video):
    with pytest.raises(ExistsError, match="another clean"):
        clean(video, tmp_path / "out.mkv", progress=lambda *_: clean(video, tmp_path / "out.mkv"))
