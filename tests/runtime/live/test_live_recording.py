"""Recording a live run, and how a frame is shown. The power cut is in test_v4l2.py."""

import errno
import os
import sys

import numpy as np
import pytest
from live_parts import Backend, Collector, endless, numbered, wait_until
from samples import read_video

from whitener_edge import Pipeline, WhitenerError
from whitener_edge.live import Feed, Frame
from whitener_edge.media.video.format import VideoFormat
from whitener_edge.runtime.live import outlet
from whitener_edge.runtime.live.display import Display, letterboxed

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's special files")


def record(path, frames, **options):
    feed = Feed()
    with Pipeline(feed, Backend(), [path], no_signal_ms=30_000, **options) as live:
        for count, frame in enumerate(frames, 1):
            feed.put(frame)
            wait_until(lambda: live.stats.outputs[0].written == count)  # noqa: B023
    return live.stats


def test_a_change_of_format_goes_on_in_a_new_file_and_replaces_none(tmp_path):
    rng = np.random.default_rng(0)
    frames = [
        rng.integers(256, size=(48, 64, 3), dtype=np.uint8),
        rng.integers(256, size=(33, 17, 3), dtype=np.uint8),
        rng.integers(65536, size=(33, 17), dtype=np.uint16),
    ]
    (tmp_path / "out-2.mkv").write_text("another procedure")
    stats = record(tmp_path / "out.mkv", frames, overwrite=True)
    for name, frame in zip(("out.mkv", "out-3.mkv", "out-4.mkv"), frames, strict=True):
        (stored,) = read_video(tmp_path / name)
        layout = "bgr24" if frame.ndim == 3 else "gray16le"
        assert np.array_equal(stored.to_ndarray(format=layout), frame)
    assert (tmp_path / "out-2.mkv").read_text() == "another procedure"
    assert stats.outputs[0].name.endswith("out.mkv to out-4.mkv")


@pytest.mark.parametrize("colour", [(0, 0, 0), (255, 255, 255), (40, 60, 200), 8, 250])
def test_mp4_keeps_levels(tmp_path, colour):
    record(tmp_path / "out.mp4", [np.full((32, 32, *np.shape(colour)), colour, np.uint8)])
    (stored,) = read_video(tmp_path / "out.mp4")
    assert np.abs(stored.to_ndarray(format="bgr24") - np.array(colour)).max() <= 3


def test_a_file_that_appears_after_the_start_is_not_replaced(tmp_path):
    feed = Feed()
    live = Pipeline(feed, Backend(), [tmp_path / "out.mkv"])
    (tmp_path / "out.mkv").write_text("another procedure")
    feed.put(numbered(0))
    with pytest.raises(WhitenerError, match="exists"):
        live.wait()
    assert (tmp_path / "out.mkv").read_text() == "another procedure"


@linux_only
@pytest.mark.parametrize("name", ["out.mkv", "out.mp4"])
def test_a_full_disk_is_an_error_and_the_picture_goes_on(tmp_path, name):
    (tmp_path / name).symlink_to("/dev/full")
    seen = Collector()
    live = Pipeline(endless(), Backend(), [tmp_path / name, seen], frames=70, overwrite=True)
    with pytest.raises(WhitenerError, match="No space left"):
        live.wait()
    assert live.stats.frames_in == 70
    assert live.stats.outputs[1].written == live.stats.frames_out


def test_a_disk_that_fails_to_sync_is_an_error(tmp_path, monkeypatch):
    def fail(_):
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(WhitenerError, match="Input/output error"):
        record(tmp_path / "out.mkv", [numbered(0)])


@linux_only
def test_a_disk_that_hangs_holds_up_nothing_and_its_loss_is_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(outlet, "_PATIENCE_SECONDS", 0.5)
    os.mkfifo(path := tmp_path / "out.mkv")
    live = Pipeline(endless(), Backend(), [path, "null"], frames=30, overwrite=True)
    with pytest.raises(WhitenerError, match=r"out\.mkv is blocked"):
        live.wait()
    hung, free = live.stats.outputs
    assert hung.missed == free.written == live.stats.frames_out > 0
    path.read_bytes()  # lets its thread end


def shown(status, **options):
    raw, denoised = (np.full((200, 400), level, np.uint16) for level in (1023, 991))
    pixels = denoised if status == "denoised" else raw
    return Display().render(Frame(pixels, raw, status, 0, VideoFormat("gray10le")), **options)


def test_a_screen_labels_all_but_the_denoised_picture():
    assert np.all(shown("denoised") == 247)
    for status in ("passed_through", "bypassed"):
        picture = shown(status)
        assert (picture[:15].min(), picture[100:].min()) == (0, 255)
    assert shown("no_signal").mean() < 20
    assert shown("denoised", split=0.25)[100, [99, 101], 0].tolist() == [255, 247]
    assert shown("denoised", view="removed")[100, 100, 0] == 128 + 4 * 8


def test_another_size_is_fitted_whole_and_unstretched():
    fitted = letterboxed(np.full((100, 100, 3), 200, np.uint8), 50, 80)
    assert fitted.shape == (50, 80, 3)
    assert np.all(fitted[:, 15:65] == 200)
    assert not fitted[:, :15].any()
