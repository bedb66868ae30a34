"""`Pipeline`, and the loop behind it."""

import time
from threading import Event

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from media import read_video, write_video

from whitener_edge import Denoiser, Pipeline, WhitenerError
from whitener_edge.runtime.live.frame import Frame
from whitener_edge.runtime.live.loop import LiveLoop
from whitener_edge.runtime.live.stats import Meter
from whitener_edge.runtime.video_format import VideoFormat


class Numbered:
    """A source whose frames hold their number. `between` is called before each."""

    def __init__(self, count, between=lambda number: None):
        self.count, self.between, self.closed = count, between, False

    def frames(self, stopping):
        for number in range(self.count):
            self.between(number)
            yield Frame(np.array([[number]]), time.monotonic(), VideoFormat("gray"))

    def close(self):
        self.closed = True


class Collector:
    backlog = 1000

    def __init__(self):
        self.frames = []

    def write(self, frame):
        self.frames.append(frame)

    def close(self):
        pass


class FakeCamera:
    """Stands in for `cv2.VideoCapture`: three frames, then it is unplugged."""

    released = False

    def __init__(self, number, api):
        self.left = 3

    def isOpened(self):  # noqa: N802
        return True

    def get(self, _):
        return 30.0

    def read(self):
        time.sleep(0.03)
        self.left -= 1
        return (True, np.full((48, 64, 3), 90, np.uint8)) if self.left >= 0 else (False, None)

    def release(self):
        FakeCamera.released = True


def test_a_slow_denoiser_gets_the_newest_frame_and_drops_are_counted():
    busy, all_sent, sink = Event(), Event(), Collector()

    def process(pixels):
        if pixels[0, 0] == 1:
            busy.set()
            all_sent.wait(30)
        return pixels

    source = Numbered(50, lambda number: number == 2 and busy.wait(30))
    source.close = all_sent.set
    loop = LiveLoop(source, process, [sink], None)
    assert loop.ended.wait(30)
    assert [frame.pixels[0, 0] for frame in sink.frames] == [0, 1, 49]
    assert (loop.stats.frames_in, loop.stats.frames_out, loop.stats.dropped) == (50, 3, 47)


def test_a_failing_backend_passes_the_raw_frame_on_marked(caplog):
    def process(pixels):
        if pixels[0, 0] == 0:
            raise RuntimeError("out of memory")
        return pixels + 100

    sink, source = Collector(), Numbered(2)
    loop = LiveLoop(source, process, [sink], None)
    assert loop.ended.wait(30)
    assert [(f.pixels[0, 0], f.denoised is None) for f in sink.frames] == [(0, True), (101, False)]
    assert loop.stats.passed_through == 1
    assert "out of memory" in caplog.text
    assert source.closed


def test_a_blocked_output_holds_up_no_other(denoise):
    release, seen = Event(), []

    def count(frame):
        seen.append(frame)
        if len(seen) == 6:
            release.set()

    with Pipeline("demo://", denoise, [lambda _: release.wait(60), count]) as live:
        assert release.wait(50)
    assert live.stats.missed_by_outputs >= 3


def test_a_failing_output_is_reported_and_the_others_go_on(denoise):
    seen = []
    live = Pipeline("demo://", denoise, [lambda _: 1 / 0, seen.append], frames=6)
    with pytest.raises(ZeroDivisionError):
        live.wait()
    assert live.stats.frames_in == 6
    assert len(seen) > 1


def test_a_file_plays_upright_at_its_own_pace(tmp_path, phantom, denoise):
    video = write_video(
        tmp_path / "in.mkv", [phantom.noisy(0)] * 3, stamps=[0, 300, 900], rotation=90
    )
    seen = []
    with Pipeline(video, denoise, [seen.append, tmp_path / "out.mkv"]) as live:
        assert live.wait()
    assert np.array_equal(seen[0], denoise(np.rot90(phantom.noisy(0))))
    recorded = read_video(tmp_path / "out.mkv")
    assert recorded[-1].time >= 0.9
    assert (recorded[0].rotation, recorded[0].width) == (0, 240)


def test_a_wrong_setting_ends_the_run(tmp_path):
    deep = [np.full((16, 16), 60000, np.uint16)] * 2
    video = write_video(tmp_path / "in.mkv", deep, pix_fmt="gray16le", given="gray16le")
    with pytest.raises(WhitenerError, match="bit depth"):
        Pipeline(video, Denoiser(bit_depth=10)).wait()


def test_an_unplugged_camera_is_an_error_and_the_recording_is_kept(tmp_path, denoise, monkeypatch):
    monkeypatch.setattr(cv2, "VideoCapture", FakeCamera)
    live = Pipeline(0, denoise, [tmp_path / "out.mp4"])
    with pytest.raises(WhitenerError, match="unplugged"):
        live.wait()
    assert FakeCamera.released
    assert live.stats.frames_in == 3
    assert len(read_video(tmp_path / "out.mp4")) == live.stats.frames_out


@given(st.lists(st.floats(0.001, 10), min_size=1, max_size=300))
def test_latency_percentiles_are_within_a_percent(seconds):
    meter = Meter()
    for each in seconds:
        meter.count(0, each, passed_through=False)
    latency = meter.stats(0, 0).latency_ms
    expected = 1000 * np.quantile(seconds, (0.5, 0.99, 1), method="inverted_cdf")
    assert (latency.p50, latency.p99, latency.max) == pytest.approx(expected, rel=0.01)
