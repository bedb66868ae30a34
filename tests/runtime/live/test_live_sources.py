"""The integrator's own frames, GStreamer, and what is said of an address."""

import os
import shutil
import signal
import subprocess
import time
from contextlib import closing
from itertools import product
from threading import Event

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from live_parts import Backend, Collector, number_of, numbered, program, wait_until
from samples import read_video, write_video

from whitener_edge import Denoiser, Pipeline, WhitenerError
from whitener_edge.live import Camera, Feed
from whitener_edge.media.conversion import to_bgr
from whitener_edge.media.video import yuv
from whitener_edge.runtime.live.addresses import without_secrets
from whitener_edge.runtime.live.sources.receiver import Receiver


def played(source, *outputs, denoiser=None, **options):
    seen = Collector()
    denoiser = denoiser or Backend()
    with Pipeline(source, denoiser, [seen, *outputs], deadline_ms=30_000, **options) as live:
        live.wait()
    return seen.pictures


def test_a_buffer_that_is_filled_again_does_not_change_an_earlier_frame():
    buffer, feed, seen = numbered(1), Feed(), Collector()
    with Pipeline(feed, Backend(), [seen]):
        feed.put(buffer)
        buffer[:] = numbered(2)
        wait_until(lambda: seen.pictures)
    assert number_of(seen.pictures[0].raw) == 1


def test_latency_counts_from_the_time_that_is_given():
    with Pipeline([(numbered(0), time.monotonic() - 3)], Backend()) as live:
        live.wait()
    assert live.stats.latency_ms.p50 >= 3000


def test_rgb_frames_stay_rgb_and_are_recorded_in_their_true_colours(tmp_path, phantom, denoise):
    noisy, arrays = phantom.noisy(0), []
    with Denoiser(precision=denoise.info.precision, channels="rgb") as rgb:
        (frame,) = played([noisy[..., ::-1]], arrays.append, tmp_path / "out.mkv", denoiser=rgb)
    assert np.array_equal(frame.pixels[..., ::-1], denoise(noisy))
    assert np.array_equal(arrays[0], frame.pixels)
    assert np.array_equal(read_video(tmp_path / "out.mkv")[0].to_ndarray(format="rgb24"), arrays[0])


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ([np.zeros((8, 8))], "float64"),
        (lambda: [np.zeros((8, 8, 4), np.uint8)], "shape"),
        ([(numbered(0), 1.8e9)], "time.monotonic"),
        (numbered(0), "many frames"),
        (None, "NoneType"),
        ("http://nurse:hunter2@127.0.0.1/video", "^http:// sources are not supported"),
        ("v4l2src ! appsink", "gst://"),
        (Camera("rtsp://127.0.0.1/live", fps=30), "only a camera"),
    ],
)
def test_a_source_that_cannot_work_is_an_error_and_is_not_retried(source, cause):
    with pytest.raises(WhitenerError, match=cause):
        played(source)


@given(
    st.text("abc@:/?#&=%[] ", max_size=6),
    st.text("abc@:/?#&=%[] ", max_size=6),
    st.sampled_from(
        ["rtsp://u:{}@camera:554/a", "rtsp://camera/a?password={}", "rtsp:/camera/pw={}&x=1"]
    ),
)
def test_no_piece_of_a_password_is_named(before, after, form):
    shown = without_secrets(form.format(f"XX{before}XX{after}XX"))
    assert shown in ("rtsp://camera:554", "rtsp://camera", "rtsp://...")


def encoded(colours, red, blue, is_full_range):
    """From BGR to YUV, as the standards define it."""
    luma = colours @ (blue, 1 - red - blue, red)
    chroma = (colours[..., ::2] - luma[..., None]) / (2 - 2 * np.array([blue, red]))
    if not is_full_range:
        luma, chroma = 16 + luma * 219 / 255, chroma * 224 / 255
    return np.dstack([luma, 128 + chroma]).round().clip(0, 255).astype(np.uint8)


BT601, BT709 = (0.299, 0.114), (0.2126, 0.0722)


@pytest.mark.parametrize("layout", ["yuv420p", "yuv422p", "yuv444p", "nv12", "yuyv422", "uyvy422"])
def test_yuv_comes_back_as_the_colours_that_it_was_made_from(layout):
    colours = np.random.default_rng(0).integers(256, size=(15, 17, 3))
    for (tag, shares), is_full_range in product([(6, BT601), (1, BT709)], [False, True]):
        planes = encoded(colours, *shares, is_full_range).repeat(10, 0).repeat(10, 1)
        frame = av.VideoFrame.from_ndarray(planes.transpose(2, 0, 1).copy(), "yuv444p")
        pixels = yuv.to_bgr(
            frame.reformat(format=layout, interpolation="AREA"), yuv.coding_of(tag, is_full_range)
        )
        error = pixels[5::10, 5::10] - colours
        assert np.abs(error).max() <= 2
        assert abs(error.mean()) < 0.1


@pytest.mark.parametrize(("key_frame_every", "levels"), [(9, [190]), (10, [])])
def test_after_lost_packets_nothing_is_shown_until_a_key_frame(tmp_path, key_frame_every, levels):
    pictures = [np.full((32, 32, 3), 10 * number, np.uint8) for number in range(20)]
    encoding = {"g": str(key_frame_every), "bf": "0", "sc_threshold": "0"}
    video = write_video(tmp_path / "in.mkv", pictures, "libx264", "yuv420p", encoding=encoding)
    with closing(Receiver(lambda: av.open(str(video)), backlog=4)) as receiver:
        wait_until(lambda: receiver._arrivals._closed)
        time.sleep(0.1)  # so that all but the newest of the four are also too old
        shown = [to_bgr(frame.pixels, frame.layout).mean() for frame in receiver.frames(Event())]
    assert shown == pytest.approx(levels, abs=3)


@pytest.fixture
def gstreamer():
    return program("gst-launch-1.0")


@pytest.mark.parametrize(
    ("colorimetry", "shares", "is_full_range"),
    [("bt709", BT709, False), ("bt601", BT601, False), ("1:3:5:1", BT709, True)],
)
def test_gstreamer_keeps_colours(gstreamer, tmp_path, colorimetry, shares, is_full_range):
    colour = np.array([50, 80, 200])
    luma, *chroma = encoded(colour[None, None], *shares, is_full_range).ravel().tolist()
    (file := tmp_path / "a b.yuv").write_bytes(bytes([luma] * 64 * 48 + chroma * 32 * 24))
    (frame,) = played(
        f"gst://filesrc location='{file}' ! rawvideoparse format=nv12 width=64 height=48 "
        f"colorimetry={colorimetry} ! appsink drop=true"
    )
    assert np.abs(frame.pixels - colour).max() <= 1


@pytest.mark.parametrize("height", [576, 720])
def test_gstreamer_video_with_no_colorimetry_has_gstreamers_default(gstreamer, height):
    source = "gst://videotestsrc num-buffers=1 pattern=solid-color foreground-color=0xffc85032"
    (frame,) = played(f"{source} ! video/x-raw,format=I420,width=64,height={height}")
    assert np.abs(frame.pixels - np.array([0x32, 0x50, 0xC8])).max() <= 2


@pytest.mark.parametrize("layout", ["I420", "BGRx", "GRAY8"])
@pytest.mark.parametrize("width", [321, 322])
def test_gstreamer_rows_are_not_skewed_by_their_padding(gstreamer, layout, width):
    caps = f"video/x-raw,format={layout},width={width},height=91"
    (frame,) = played(f"gst://videotestsrc num-buffers=1 pattern=smpte100 ! '{caps}'")
    assert frame.pixels.shape[:2] == (91, width)
    assert frame.pixels.std() > 30
    assert np.all(frame.pixels == frame.pixels[0])


def test_a_gstreamer_pipeline_that_crashes_is_started_again(gstreamer):
    seen = Collector()
    with Pipeline("gst://videotestsrc is-live=true", Backend(), [seen]) as live:
        seen.wait_for("denoised")
        children = ["pgrep", "-P", str(os.getpid()), "gst-launch"]
        os.kill(int(subprocess.check_output(children)), signal.SIGKILL)
        seen.wait_for("no_signal")
        seen.wait_for("denoised")
    assert live.stats.signal_losses == 1
    assert subprocess.run(children).returncode == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("nosuchsrc", 'no element "nosuchsrc"'),
        ("videotestsrc ! video/x-raw,format=GRAY16_LE", "8-bit"),
        ("videotestsrc pattern=hunter2", 'could not set property "pattern"'),
        ("videotestsrc; touch {marker}", "cannot start"),
        ("videotestsrc name='open", "quotation"),
    ],
)
def test_a_wrong_gstreamer_pipeline_gets_its_cause(gstreamer, tmp_path, text, cause):
    with pytest.raises(WhitenerError, match=cause) as raised:
        played("gst://" + text.format(marker=tmp_path / "ran"))
    assert "hunter2" not in str(raised.value)
    assert not (tmp_path / "ran").exists()


def test_a_csi_camera_is_asked_for_its_mode(gstreamer, tmp_path, monkeypatch):
    """NVIDIA's two elements exist only on a Jetson, so GStreamer's own stand in for them."""
    (launcher := tmp_path / "gst-launch-1.0").write_text(
        f'#!/bin/bash\necho "$@" > {tmp_path}/asked\n'
        'set -- "${@/nvarguscamerasrc/videotestsrc}"; set -- "${@/sensor-id=1/is-live=true}"\n'
        'set -- "${@/nvvidconv/videoconvert}"; set -- "${@/(memory:NVMM)/}"\n'
        f'exec {shutil.which(gstreamer)} "$@"\n'
    )
    launcher.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    frames = played(Camera("csi://1", (128, 72), 59.94), frames=3)
    assert frames[0].pixels.shape == (72, 128, 3)
    assert (
        "nvarguscamerasrc sensor-id=1 ! video/x-raw(memory:NVMM),width=128,height=72,"
        "framerate=60000/1001 ! nvvidconv"
    ) in (tmp_path / "asked").read_text()
