"""`whitener-edge run`, and how it shows the picture."""

import json
import re
import signal
import sys
import time
from contextlib import closing
from urllib.request import urlopen

import cv2
import numpy as np
import pytest
from live_parts import running
from media import read_video, write_video

from whitener_edge.runtime.video_reader import VideoReader

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's signals and devices")


def test_the_demo_records_and_accounts_for_every_frame(cli, tmp_path):
    outputs = ("--output", "a.mp4", "--output", "null")
    assert "fps" in cli("run", "--demo", "--frames", 10, *outputs, "--stats", "s.json").stdout
    stats = json.loads((tmp_path / "s.json").read_text())
    assert stats["frames_in"] == 10 == stats["frames_out"] + stats["dropped"]
    assert stats["passed_through"] == 0
    assert (
        0 < stats["latency_ms"]["p50"] <= stats["latency_ms"]["p99"] <= stats["latency_ms"]["max"]
    )
    assert len(read_video(tmp_path / "a.mp4")) == stats["frames_out"]


@linux_only
@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_stopped_run_leaves_a_playable_recording(tmp_path, stop):
    with running(tmp_path, "--demo", "--output", "a.mp4", "--stats", "s.json") as run:
        assert re.match(r"[\d.]+ fps, latency \d+ ms .* dropped", run.stderr.readline())
        for _ in range(5):  # impatience must not spoil the file
            run.send_signal(getattr(signal, stop))
            time.sleep(0.005)
        assert run.wait(60) == 0
    stats = json.loads((tmp_path / "s.json").read_text())
    assert len(read_video(tmp_path / "a.mp4")) == stats["frames_out"] - stats["missed_by_outputs"]


@linux_only
@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_killed_run_leaves_a_playable_recording(tmp_path, name):
    recording, deadline = tmp_path / name, time.monotonic() + 60
    with running(tmp_path, "--demo", "--output", name):
        while not recording.exists() or recording.stat().st_size < 200_000:
            assert time.monotonic() < deadline
            time.sleep(0.1)
    with closing(VideoReader(recording)) as reader:
        assert len(list(reader)) > 0


@linux_only
def test_with_no_desktop_the_demo_is_on_a_page_before_and_after(tmp_path):
    with running(tmp_path, "--demo") as run:
        url = re.search(r"http://127\.0\.0\.1:\d+/", run.stderr.readline())[0]
        assert b'value="0.5"' in urlopen(url).read()
        run.stderr.readline()  # the first live line
        content = urlopen(f"{url}frame.jpg?split=0.5").read()
        picture = cv2.imdecode(np.frombuffer(content, np.uint8), 0)
        before, after = picture[99:, :310], picture[99:, 330:]
        assert cv2.Laplacian(after, cv2.CV_32F).std() < cv2.Laplacian(before, cv2.CV_32F).std() / 2
        run.send_signal(signal.SIGINT)
        assert run.wait(60) == 0


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ((), 2, "one source"),
        (("--demo", "--camera"), 2, "one source"),
        (("missing.mp4",), 1, "missing.mp4 does not exist"),
        pytest.param(("--camera", "97"), 1, "no camera at /dev/video97", marks=linux_only),
        pytest.param(
            ("--camera", "/dev/video97"), 1, "no camera at /dev/video97", marks=linux_only
        ),
        (("--demo", "--output", "out.gif"), 2, ".mkv"),
        (("--demo", "--output", "in.mkv"), 1, "--overwrite"),
        (("in.mkv", "--output", "./in.mkv", "--overwrite"), 2, "the same"),
        (("in.mkv", "--stats", "in.mkv"), 2, "the same"),
        (("--demo", "--stats", "in.mkv"), 1, "--overwrite"),
        (("--demo", "--strength", "2"), 2, "strength"),
        (("--demo", "--host", "0.0.0.0"), 2, "needs a token"),
        (("--demo", "--output", "in.mkv/out.mkv"), 1, "cannot write"),
        (("--demo", "--output", "null", "--deadline-ms", "0"), 2, "deadline"),
        (("in.mkv", "--size", "640x480"), 2, "only a camera"),
        pytest.param(("--camera", "--pixel-format", "h264"), 2, "YUYV", marks=linux_only),
        pytest.param(("--demo", "--output", "/dev/video97"), 1, "v4l2loopback", marks=linux_only),
    ],
)
def test_a_mistake_gets_one_line_and_costs_nothing(
    cli, tmp_path, phantom, arguments, status, cause
):
    video = write_video(tmp_path / "in.mkv", [phantom.noisy(0)])
    original = video.read_bytes()
    (line,) = cli("run", *arguments, status=status).stderr.splitlines()
    assert cause in line
    assert video.read_bytes() == original
