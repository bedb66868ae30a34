"""`whitener-edge run`, and how it shows the picture."""

import json
import re
import signal
import sys
import time
from contextlib import closing
from urllib.request import Request, urlopen

import cv2
import numpy as np
import pytest
from live_parts import running, wait_until
from samples import read_video, write_video

from whitener_edge.media.video.reader import VideoReader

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
        assert len(list(reader.timed_frames())) > 0


@linux_only
def test_with_no_desktop_the_demo_is_on_a_page_before_and_after(tmp_path):
    with running(tmp_path, "--demo") as run:
        url, token = re.search(
            r"(http://127\.0\.0\.1:\d+/)#token=(\S+)", run.stderr.readline()
        ).groups()
        headers = {"Authorization": f"Bearer {token}"}
        assert b'value="0.5"' in urlopen(Request(url, headers=headers)).read()
        run.stderr.readline()  # the first live line
        content = urlopen(Request(f"{url}frame.jpg?split=0.5", headers=headers)).read()
        picture = cv2.imdecode(np.frombuffer(content, np.uint8), 0)
        before, after = picture[99:, :310], picture[99:, 330:]
        assert cv2.Laplacian(after, cv2.CV_32F).std() < cv2.Laplacian(before, cv2.CV_32F).std() / 2
        run.send_signal(signal.SIGINT)
        assert run.wait(60) == 0


@linux_only
def test_the_browser_gets_the_token_from_a_private_file(tmp_path):
    (browser := tmp_path / "browser").write_text('#!/bin/sh\necho "$1" > next && mv next opened\n')
    browser.chmod(0o755)
    desktop = {"DISPLAY": ":99", "BROWSER": str(browser), "HOME": str(tmp_path)}
    with running(tmp_path, "--demo", **desktop) as run:
        url = re.search(r"http://\S+#token=\S+", run.stderr.readline())[0]
        wait_until((tmp_path / "opened").exists)
        (link,) = tmp_path.glob("*.html")
        assert (tmp_path / "opened").read_text().strip() == link.as_uri()
        assert (url in link.read_text(), link.stat().st_mode & 0o077) == (True, 0)
        run.send_signal(signal.SIGINT)
        assert run.wait(60) == 0
    assert not link.exists()


def test_stats_replace_a_file_only_on_request(cli, tmp_path):
    (stats := tmp_path / "s.json").write_text("precious")
    stats.chmod(0o600)
    command = ("run", "--demo", "--frames", 2, "--output", "null", "--stats", "s.json")
    assert "--overwrite" in cli(*command, status=1).stderr
    assert stats.read_text() == "precious"
    cli(*command, "--overwrite")
    assert json.loads(stats.read_text())["frames_in"] == 2
    assert stats.stat().st_mode & 0o777 == 0o600


@linux_only
def test_a_recording_has_one_writer(cli, tmp_path, phantom):
    write_video(tmp_path / "in.mkv", [phantom.noisy(0)])
    (tmp_path / "link.mp4").symlink_to("r.mp4")
    with running(tmp_path, "--demo", "--output", "r.mp4", "--overwrite") as first:
        wait_until((tmp_path / "r.mp4").exists)
        for second in (("run", "--demo", "--output", "link.mp4"), ("clean", "in.mkv", "r.mp4")):
            assert "another clean or run" in cli(*second, "--overwrite", status=1).stderr
        first.send_signal(signal.SIGINT)
        assert first.wait(60) == 0
    assert read_video(tmp_path / "r.mp4")
    assert sorted(each.name for each in tmp_path.iterdir()) == ["in.mkv", "link.mp4", "r.mp4"]


def test_no_command_ignores_one_of_two_values(cli):
    for command in (("eval", "a", "b"), ("clean", "a", "b"), ("score", "a"), ("bench",)):
        (line,) = cli(*command, "--model", "a", "--model", "b", status=2).stderr.splitlines()
        assert "--model is given 2 times" in line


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
        (("--demo", "--model", "fast", "--model=best"), 2, "--model is given 2 times"),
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
