"""A device's own pixels in a pipeline, a GStreamer output, and a file that loops."""

import numpy as np
import pytest
from live_parts import Backend, Collector, endless, number_of, numbered, program, wait_until
from samples import read_video, write_video

from whitener_edge import Denoiser, Pipeline, WhitenerError
from whitener_edge.frames.pixel_layouts import PixelLayout
from whitener_edge.live import Feed
from whitener_edge.media.conversion import from_bgr, to_bgr


def test_a_cameras_own_format_reaches_the_model():
    program("gst-launch-1.0")
    shapes, seen = set(), Collector()
    source = (
        "gst://videotestsrc num-buffers=3 pattern=red ! video/x-raw,format=YUY2,width=64,height=48"
    )
    with Pipeline(source, Backend(lambda frame: shapes.add(frame.shape)), [seen]) as live:
        live.wait()
    assert shapes == {(48, 64, 2)}
    assert np.abs(seen.pictures[0].pixels - np.array([0, 0, 255])).max() <= 2


def test_own_frames_keep_their_format_and_are_recorded_in_colour(tmp_path, pictures):
    layout, feed, seen = PixelLayout("nv12"), Feed(), Collector()
    frame, path = from_bgr(pictures[0], layout), tmp_path / "out.mkv"
    with Denoiser(pixel_format="nv12") as denoise:
        with Pipeline(feed, denoise, [seen, path], deadline_ms=9000):
            feed.put(frame)
            wait_until(lambda: seen.pictures and seen.frames[-1].status == "no_signal")
            with pytest.raises(WhitenerError, match="nv12"):
                feed.put(pictures[0])
        assert np.array_equal(seen.pictures[0].pixels, denoise(frame))
        assert np.array_equal(
            read_video(path)[0].to_ndarray(format="bgr24"), to_bgr(denoise(frame), layout)
        )
    assert seen.frames[-1].pixels.shape == frame.shape


def test_a_gstreamer_output_gets_every_frame_exactly(tmp_path):
    program("gst-launch-1.0")
    frames = np.random.default_rng(0).integers(256, size=(3, 30, 42, 3), dtype=np.uint8)
    output = f"gst://appsrc ! video/x-raw,format=BGRx ! filesink location='{tmp_path}/a b.raw'"
    feed, seen = Feed(), Collector()
    with Pipeline(feed, Backend(), [output, seen], no_signal_ms=60_000):
        for count, frame in enumerate(frames):
            feed.put(frame)
            wait_until(lambda: seen.pictures[count:])  # noqa: B023
    written = np.fromfile(tmp_path / "a b.raw", np.uint8).reshape(-1, 30, 42, 4)
    assert np.array_equal(written[..., :3], frames)
    with pytest.raises(WhitenerError, match="already exists"):
        Pipeline(Feed(), Backend(), [output])
    with pytest.raises(WhitenerError, match="same as"):
        Pipeline(tmp_path / "a b.raw", Backend(), [output], overwrite=True)


@pytest.mark.parametrize(
    ("pipeline", "cause"),
    [
        ("nothing ! fakesink", "nothing"),
        ("filesink location=/no/such/folder", "GStreamer"),
        ("-v", "like"),
    ],
)
def test_a_wrong_gstreamer_output_ends_the_run_with_its_cause(pipeline, cause):
    program("gst-launch-1.0")
    with pytest.raises(WhitenerError, match=cause):
        Pipeline(endless(), Backend(), [f"gst://{pipeline}"]).wait(30)


def test_a_gstreamer_output_that_fails_is_started_again(caplog):
    program("gst-launch-1.0")
    live = Pipeline(endless(), Backend(), ["gst://identity error-after=5 ! fakesink"])
    wait_until(lambda: "the GStreamer output is back" in caplog.text)
    live.stop()
    live.wait()
    assert live.stats.outputs[0].written > 5


def test_a_file_loops_with_a_new_stream_each_time(tmp_path):
    class Counting(Backend):
        streams = 0

        def _live_stream(self, layout, field):
            self.streams += 1
            return self

    path, seen = write_video(tmp_path / "in.mkv", list(map(numbered, range(4)))), Collector()
    with Pipeline(path, backend := Counting(), [seen], loop=True):
        wait_until(
            lambda: np.count_nonzero(np.diff([number_of(f.pixels) for f in seen.pictures]) < 0) > 2
        )
    assert backend.streams > 3
    assert (np.diff([frame.captured for frame in seen.pictures]) > 0).all()
    with pytest.raises(WhitenerError, match="only a video file"):
        Pipeline("demo://", Backend(), loop=True)
