"""The examples run as they are."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from live_parts import program, running
from samples import read_video, write_video

EXAMPLES = Path(__file__).parent.parent / "examples"
pytestmark = pytest.mark.skipif(not EXAMPLES.exists(), reason="needs a checkout")


def output_of(name, *arguments):
    command = [sys.executable, EXAMPLES / name, *arguments]
    return subprocess.check_output(command, text=True, timeout=60)


def test_the_opencv_loop(tmp_path, pictures):
    said = output_of("opencv_loop.py", write_video(tmp_path / "in.mkv", pictures))
    assert [float(each) > 2 for each in re.findall(r"removed (\S+)", said)] == [True] * 8


def test_an_own_source_and_sink():
    said = output_of("own_source_and_sink.py")
    assert re.search(r"denoised: \(480, 640, 3\).*bypassed.* of 75 frames", said, re.DOTALL)


def test_the_gstreamer_output(tmp_path):
    program("gst-launch-1.0")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = [EXAMPLES / "gstreamer_output.sh", tmp_path / "out.mkv"]
    said = subprocess.check_output(command, env=os.environ | {"PATH": path}, text=True, timeout=60)
    assert len(read_video(tmp_path / "out.mkv")) == int(said.split()[0]) > 0


def test_the_holoscan_application():
    pytest.importorskip("holoscan", reason="needs Holoscan")
    said = output_of("holoscan_app.py")
    assert [float(each) > 2 for each in re.findall(r"removed (\S+)", said)] == [True] * 10


def test_the_units_command_runs_and_stops_as_systemd_stops_it(tmp_path):
    unit = (EXAMPLES / "whitener-edge.service").read_text()
    command = re.search(r"ExecStart=\S+ run (.*)", unit)[1]
    arguments = shlex.split(command.replace("--camera", "--demo").replace("8080", "0"))
    with running(tmp_path, *arguments) as run:
        assert "watch at" in run.stderr.readline()
        run.terminate()
        assert run.wait(60) == 0
    assert "frames_in" in (tmp_path / "stats.json").read_text()


def test_systemd_accepts_the_unit(tmp_path):
    unit = (EXAMPLES / "whitener-edge.service").read_text()
    (copy := tmp_path / "whitener-edge.service").write_text(
        unit.replace("/opt/whitener-edge/bin/whitener-edge", sys.executable)
    )
    checked = subprocess.run([program("systemd-analyze"), "verify", copy], capture_output=True)
    assert (checked.returncode, checked.stderr) == (0, b"")
