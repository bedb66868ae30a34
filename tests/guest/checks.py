"""Runs inside the virtual machine that test_v4l2.py boots, as root, against real drivers."""

import itertools
import json
import os
import struct
import subprocess
import sys
import threading
import time
import traceback
from contextlib import closing, contextmanager, redirect_stdout
from io import StringIO
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
from live_parts import Backend, Collector, wait_until

from whitener_edge import Pipeline, WhitenerError
from whitener_edge.cli.app import app
from whitener_edge.live import Camera, Feed
from whitener_edge.media.conversion import to_bgr
from whitener_edge.runtime.live.sources import source_for, v4l2_camera
from whitener_edge.runtime.live.v4l2.device import Device
from whitener_edge.sdk import diagnosis

OUT, DISK = Path("/run/out"), Path("/run/disk")
WEBCAM, HDMI, PLANAR, METADATA, LOOPBACK, OTHER_LOOPBACK = (
    f"/dev/video{number}" for number in (0, 1, 2, 3, 10, 11)
)
# vivid's controls.
TEXT, ENCODING, RANGE, DISCONNECT = 0xF0F001, 0xF0F01B, 0xF0F01C, 0xF0F041
NO_TEXT = 2
# Its first pattern, in BGR.
BARS = 191 * np.array(
    [(1, 1, 1), (0, 1, 1), (1, 1, 0), (0, 1, 0), (1, 0, 1), (0, 0, 1), (1, 0, 0), (0, 0, 0)]
)
SMALL = (320, 180)


def control(path, name, value=1):
    with closing(Device(path)) as device:
        device.ask(0xC008561C, bytearray(struct.pack("Ii", name, value)))


def bars_of(picture):
    height, width = picture.shape[:2]
    return picture[height * 3 // 4, width // 16 :: width // 8].astype(int)


@contextmanager
def opened(camera):
    with closing(source_for(camera)) as source:
        source.connect(threading.Event())
        yield source, source.frames(threading.Event())


def first_frame(camera):
    with opened(camera) as (source, frames):
        frame = next(frames)
        return to_bgr(frame.pixels, frame.layout), source.description


def refusal(source, *outputs):
    try:
        with Pipeline(source, Backend(), outputs):
            pass
    except WhitenerError as error:
        return str(error)
    raise AssertionError("it was not refused")


@contextmanager
def watching(source, *outputs):
    seen = Collector()
    with Pipeline(source, Backend(), [seen, *outputs], deadline_ms=9000, no_signal_ms=9000) as live:
        seen.wait_for("denoised")
        yield live, seen


def check_each_format_gives_the_same_colours():
    for name in ("yuyv", "uyvy", "yvyu", "nv12", "nv21", "nv16", "yu12", "yv12", "422p", "rgb3"):
        picture, description = first_frame(Camera(WEBCAM, SMALL, 30, name))
        assert f"{name.upper()} 320x180 at 30 fps" in description
        assert np.abs(bars_of(picture) - BARS).max() <= 3, (name, bars_of(picture))
    picture, _ = first_frame(Camera(PLANAR, SMALL, 30, "nv12"))
    assert np.abs(bars_of(picture) - BARS).max() <= 3


def check_grey_keeps_its_depth():
    shallow, deep = (first_frame(Camera(0, SMALL, 30, name))[0] for name in ("grey", "y12"))
    assert (shallow.shape, shallow.dtype, deep.dtype) == ((180, 320), np.uint8, np.uint16)
    assert np.abs(bars_of(deep) / 16 - bars_of(shallow)).max() <= 1
    assert np.all(np.diff(bars_of(shallow)) < 0)


def check_the_stated_matrix_and_range_are_used():
    stored = set()
    for encoding, levels in ((1, 1), (1, 2), (2, 1), (2, 2), (0, 0)):
        control(WEBCAM, ENCODING, encoding)
        control(WEBCAM, RANGE, levels)
        picture, _ = first_frame(Camera(0, SMALL, 30, "yuyv"))
        assert np.abs(bars_of(picture) - BARS).max() <= 3, (encoding, levels, bars_of(picture))
        with closing(Device(WEBCAM)) as device:
            stored.add(device.layout())
    assert len(stored) == 4


def check_a_mode_that_is_not_given_is_an_error():
    assert "nearest is YUYV 320x180" in refusal(Camera(0, (333, 222)))
    assert "640x360" in refusal(Camera(0, (333, 222)))
    assert "at 999 fps; the nearest" in refusal(Camera(0, SMALL, 999))
    assert "cannot give MJPG; it offers YUYV" in refusal(Camera(0, pixel_format="mjpeg"))


def check_missing_forbidden_and_wrong_devices():
    assert "no camera at /dev/video7" in refusal(7)
    assert "does not capture video" in refusal(METADATA)
    assert "takes no video" in refusal(Feed(), WEBCAM)
    os.seteuid(65534)
    try:
        assert "no permission to use /dev/video0; run `sudo usermod" in refusal(0)
    finally:
        os.seteuid(0)


def check_a_busy_camera_names_its_user_and_the_next_is_picked():
    first_frame(Camera(0, SMALL, 30, "yuyv"))
    with subprocess.Popen(["dd", f"if={WEBCAM}", "of=/dev/null", "bs=1M"]) as other:
        try:
            read = Path(f"/proc/{other.pid}/io")
            wait_until(lambda: int(read.read_text().split()[1]) > 100_000)
            assert f"/dev/video0 is in use by dd (process {other.pid})" in refusal(0)
            assert first_frame(Camera())[1].startswith(HDMI)
        finally:
            other.kill()
    assert first_frame(Camera())[1].startswith(WEBCAM)


def check_a_reader_that_paused_gets_no_old_frame():
    with opened(Camera(0, SMALL, 10, "yuyv")) as (_, frames):
        next(frames)
        time.sleep(1.5)
        asked_at = time.monotonic()
        frame = next(frames)
    assert frame.time > asked_at - 0.2
    assert frame.skipped >= 13


def check_unplugging_shows_no_signal_and_replugging_recovers():
    with watching(Camera(0, SMALL, 15, "yuyv")) as (live, seen):
        handles = len(os.listdir("/proc/self/fd"))
        for _ in range(3):
            with closing(Device(WEBCAM)):  # vivid returns when its last handle is closed
                control(WEBCAM, DISCONNECT)
                assert seen.wait_for("no_signal").pixels.mean() < 20
                time.sleep(0.5)
                # The other cameras have the same name, and must not be taken for it.
                assert live.stats.status == "no_signal"
            assert np.abs(bars_of(seen.wait_for("denoised").pixels) - BARS).max() <= 3
        assert len(os.listdir("/proc/self/fd")) == handles
    assert live.stats.signal_losses == 3
    assert live.stats.source.startswith(WEBCAM)


def check_a_camera_is_found_under_a_new_number():
    with watching(Camera(PLANAR, SMALL, 15, "yuyv")) as (live, seen):
        with closing(Device(PLANAR)):
            control(PLANAR, DISCONNECT)
            seen.wait_for("no_signal")
            os.rename(PLANAR, "/dev/video6")
            os.link(HDMI, PLANAR)
        seen.wait_for("denoised")
    os.remove(PLANAR)
    os.rename("/dev/video6", PLANAR)
    assert live.stats.source.startswith("/dev/video6")


def check_mjpeg_and_its_cut_off_frames():
    """vivid has no MJPEG, so a loopback device is the camera."""
    picture = cv2.resize(BARS[None].astype(np.uint8), SMALL, interpolation=cv2.INTER_NEAREST)
    whole, other = (cv2.imencode(".jpg", each)[1].tobytes() for each in (picture, 255 - picture))
    with closing(Device(OTHER_LOOPBACK, for_output=True)) as writer:
        writer.set_layout("MJPG", *SMALL)
        os.write(writer.fd, whole)
        seen = Collector()
        with Pipeline(Camera(OTHER_LOOPBACK, pixel_format="mjpeg"), Backend(), [seen]) as live:
            while len(seen.pictures) < 4:
                for content in (whole, other[: len(other) // 2]):
                    os.write(writer.fd, content)
                    time.sleep(0.1)
    assert "MJPG 320x180" in live.stats.source
    assert all(np.abs(bars_of(each.pixels) - BARS).max() <= 3 for each in seen.pictures)


def check_an_output_device_is_a_camera_for_others():
    with watching(Camera(0, SMALL, 15, "yuyv"), LOOPBACK) as (live, _):
        wait_until(lambda: live.stats.outputs[1].written)
        reader = cv2.VideoCapture(LOOPBACK, cv2.CAP_V4L2)
        assert np.abs(bars_of(reader.read()[1]) - BARS).max() <= 3
    wait_until(lambda: reader.read()[1].mean() < 20)  # and it leaves no frozen picture
    reader.release()


def check_the_command_and_doctor():
    first_frame(Camera(0, SMALL, 30, "yuyv"))
    options = f"--size 320x180 --fps 5 --frames 8 --output {OUT}/a.mkv --stats {OUT}/s.json"
    with redirect_stdout(StringIO()):
        # On a busy host, the emulated CPU needs many seconds to load the stream's graph.
        arguments = f"run --camera --precision int8 --deadline-ms 60000 {options}"
        app(arguments.split(), standalone_mode=False)
    stats = json.loads((OUT / "s.json").read_text())
    assert stats["frames_in"] == 8
    assert stats["outputs"][0]["written"] == stats["frames_out"] > stats["passed_through"], stats
    assert stats["source"] == "/dev/video0 (vivid), YUYV 320x180 at 5 fps"
    # The emulated driver can take longer to draw its first frame than a real camera may.
    with (
        patch.object(diagnosis, "_CAMERA_SECONDS", 60),
        patch.object(v4l2_camera, "STALL_SECONDS", 60),
    ):
        found = list(itertools.islice(diagnosis.cameras(), 4))
    assert [each.works for each in found] == [True, True, True, False], found


def cut_the_power_while_recording():
    names = [DISK / "cut.mkv", DISK / "cut.mp4"]
    (DISK / "unsynced").touch()
    with watching(Camera(0, SMALL, 5, "yuyv"), *names) as (live, _):
        wait_until(lambda: min(each.written for each in live.stats.outputs) >= 20, 60)
        (OUT / "written.json").write_text(json.dumps([each.written for each in live.stats.outputs]))
        # Not `write_text`: ext4 starts to write a file out when it is truncated and then closed.
        os.write(os.open(DISK / "unsynced", os.O_WRONLY), b"lost")
        Path("/proc/sysrq-trigger").write_text("b")


if __name__ == "__main__":
    for camera in (WEBCAM, PLANAR):
        control(camera, TEXT, NO_TEXT)
    for name, check in list(globals().items()):
        if name.startswith("check_"):
            started = time.monotonic()
            try:
                check()
                outcome = "passed"
            except Exception:
                outcome = traceback.format_exc()
            (OUT / name).write_text(outcome)
            print(name, f"{time.monotonic() - started:.1f} s", outcome, file=sys.stderr, flush=True)
    cut_the_power_while_recording()
