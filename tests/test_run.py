"""`whitener-edge run`, and how it shows the picture."""

import http.client
import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import closing, contextmanager

import cv2
import numpy as np
import pytest
from media import read_video, write_video

from whitener_edge.runtime.live import preview as preview_module
from whitener_edge.runtime.live.frame import Frame
from whitener_edge.runtime.live.preview import Preview
from whitener_edge.runtime.video_format import VideoFormat
from whitener_edge.runtime.video_reader import VideoReader

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's signals and devices")


@contextmanager
def running(folder, *arguments):
    headless = {key: value for key, value in os.environ.items() if "DISPLAY" not in key}
    command = [sys.executable, "-m", "whitener_edge", "run", "--demo", *arguments]
    with subprocess.Popen(
        command, cwd=folder, env=headless, stderr=subprocess.PIPE, text=True
    ) as run:
        try:
            yield run
        finally:
            run.kill()


def get(port, path, **headers):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response, response.read()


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
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_leaves_a_playable_recording(tmp_path, stop):
    with running(tmp_path, "--output", "a.mp4", "--stats", "s.json") as run:
        assert re.match(r"[\d.]+ fps, latency \d+ ms .* dropped", run.stderr.readline())
        run.send_signal(stop)
        assert run.wait(60) == 0
    stats = json.loads((tmp_path / "s.json").read_text())
    assert len(read_video(tmp_path / "a.mp4")) == stats["frames_out"] - stats["missed_by_outputs"]


@linux_only
@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_killed_run_leaves_a_playable_recording(tmp_path, name):
    recording, deadline = tmp_path / name, time.monotonic() + 60
    with running(tmp_path, "--output", name):
        while not recording.exists() or recording.stat().st_size < 200_000:
            assert time.monotonic() < deadline
            time.sleep(0.1)
    with closing(VideoReader(recording)) as reader:
        assert len(list(reader)) > 0


@linux_only
def test_with_no_desktop_the_picture_is_on_a_page_that_other_sites_cannot_read(tmp_path):
    with running(tmp_path) as run:
        port = int(re.search(r"http://127\.0\.0\.1:(\d+)/", run.stderr.readline())[1])
        assert b"<canvas" in get(port, "/")[1]
        run.stderr.readline()  # the first live line
        response, content = get(port, "/frame.jpg?after=None")
        assert response.getheader("Cross-Origin-Resource-Policy") == "same-origin"
        before, after = np.hsplit(cv2.imdecode(np.frombuffer(content, np.uint8), 0)[99:], 2)
        assert cv2.Laplacian(after, cv2.CV_32F).std() < cv2.Laplacian(before, cv2.CV_32F).std() / 2
        assert get(port, "/frame.jpg", Host="other.example")[0].status == 403
        assert get(port, "/frame.jpg", Origin="http://other.example")[0].status == 403
        run.send_signal(signal.SIGINT)
        assert run.wait(60) == 0


def test_a_preview_never_shows_a_frozen_picture(monkeypatch):
    preview, white = Preview(), np.full((100, 100), 1023, np.uint16)
    preview.write(Frame(white, 0, VideoFormat("gray10le"), white))
    assert preview.render(preview.current()).min() == 255
    later = time.monotonic() + 2
    monkeypatch.setattr(preview_module.time, "monotonic", lambda: later)
    assert preview.render(preview.current()).mean() < 5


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
