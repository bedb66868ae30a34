"""A live run shows no old picture, and says which frames it did not denoise."""

import time
from contextlib import closing
from queue import Queue

import av
import numpy as np
import pytest
from live_parts import Backend, Collector, numbered, wait_until
from samples import read_video, with_white_noise, write_interlaced, write_video

from whitener_edge import Denoiser, Pipeline, WhitenerError
from whitener_edge.live import Feed
from whitener_edge.media.video.format import Converter
from whitener_edge.media.video.reader import VideoReader
from whitener_edge.media.video.subtitles import text_of
from whitener_edge.offline import clean

PATIENT = {"deadline_ms": 60_000, "no_signal_ms": 60_000}


@pytest.mark.parametrize("gap", ["none", "lost", "silent", "bypass"])
def test_no_picture_from_before_a_gap_is_merged(denoise, phantom, gap):
    given, seen = Queue(), Collector()

    def camera():
        while (item := given.get()) is not None:
            if isinstance(item, Exception):
                raise item
            yield item

    def shown(number):
        count = len(seen.pictures)
        given.put(phantom.noisy(number))
        return wait_until(lambda: seen.pictures[count:])[0].pixels

    options = PATIENT | ({"no_signal_ms": 200} if gap == "silent" else {})
    with Pipeline(camera, denoise, [seen], **options) as live:
        shown(0)
        if gap == "lost":
            given.put(OSError("unplugged"))
        elif gap == "silent":
            seen.wait_for("no_signal")
        elif gap == "bypass":
            live.bypass = True
            shown(1)
            live.bypass = False
        result = shown(2)
        given.put(None)
    assert np.array_equal(result, denoise(phantom.noisy(2))) == (gap != "none")


def test_a_file_plays_on_over_a_long_gap(tmp_path, denoise, pictures):
    stamps = [0, 200, 3_600_000, 3_600_200]
    source, seen = write_video(tmp_path / "in.mkv", pictures[:4], stamps=stamps), Collector()
    with Pipeline(source, denoise, [seen], **PATIENT) as live:
        assert live.wait(60)
    after_gap = next(
        each
        for each in seen.pictures
        if not any(np.array_equal(each.raw, early) for early in pictures[:2])
    )
    assert np.array_equal(after_gap.pixels, denoise(after_gap.raw))


@pytest.mark.parametrize(
    "bad",
    [
        time.time, lambda: float("nan"), lambda: "now", lambda: np.array([time.monotonic()]),
        lambda: time.monotonic() + 30, lambda: time.monotonic() - 30,
    ],
)  # fmt: skip
def test_a_bad_capture_time_raises_in_its_call_and_the_run_goes_on(tmp_path, bad):
    feed = Feed()
    with Pipeline(feed, Backend(), [tmp_path / "r.mp4"], **PATIENT) as live:
        for count in (1, 2):
            feed.put(numbered(count), np.float64(time.monotonic()))
            with pytest.raises(WhitenerError, match="capture time"):
                feed.put(numbered(9), bad())
            wait_until(lambda: live.stats.frames_out == count)  # noqa: B023
    assert len(read_video(tmp_path / "r.mp4")) == 2


def test_a_later_bad_time_from_an_iterable_does_not_end_the_run(caplog):
    frames = [(numbered(0), time.monotonic()), (numbered(1), -1e9), (numbered(2), None)]
    with Pipeline(frames, Backend()) as live:
        live.wait()
    assert live.stats.frames_in == 3
    assert "capture time" in caplog.text


@pytest.mark.parametrize("name", ["r.mkv", "r.mp4", "r.mov"])
def test_a_recording_says_what_was_done_to_each_frame(tmp_path, pictures, name):
    feed, seen = Feed(), Collector()
    settings = [(1, False), (1, True), (0, False), (0.5, False), (1, False)]
    with Denoiser() as denoise, Pipeline(feed, denoise, [tmp_path / name, seen], **PATIENT) as live:
        for count, (live.strength, live.bypass) in enumerate(settings):
            feed.put(pictures[count])
            wait_until(lambda: seen.pictures[count:])  # noqa: B023
    assert seen.changes == ["denoised", "bypassed", "denoised"]
    assert live.stats.passed_through == 2

    times = [round(frame.time, 3) for frame in read_video(tmp_path / name)]
    with av.open(str(tmp_path / name)) as recording:
        assert "live: model fast" in recording.metadata["WHITENER_EDGE"]
        cues = {
            times.index(round(float(each.pts * each.time_base), 3)): text_of(each).decode()
            for each in recording.demux(subtitles=0)
            if text_of(each)
        }
    assert cues == {1: "NOT DENOISED (bypass)", 2: "NOT DENOISED (bypass)", 3: "strength 0.5"}
    for other in ("again.mkv", "again.mp4"):
        assert not clean(tmp_path / name, tmp_path / other, strength=0, model="fast").problems


def test_a_recording_is_as_private_as_its_source(tmp_path, pictures):
    (source := write_video(tmp_path / "in.mkv", pictures[:2])).chmod(0o600)
    with Pipeline(source, Backend(), [tmp_path / "r.mkv"]) as live:
        live.wait()
    assert (tmp_path / "r.mkv").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("name", ["r.mkv", "r.mp4"])
@pytest.mark.parametrize(("order", "stated"), [("tff", "tt"), ("bff", "bb")])
def test_fields_are_treated_as_in_clean(tmp_path, denoise, name, order, stated):
    woven = np.empty((96, 128, 3), np.uint8)
    woven[::2], woven[1::2] = (70, 90, 160), (76, 84, 146)
    source, seen = (
        write_interlaced(tmp_path / "in.mkv", [with_white_noise(woven, 10)], order),
        Collector(),
    )
    with Pipeline(source, denoise, [tmp_path / name, seen], **PATIENT) as live:
        live.wait()
    (frame,) = seen.pictures
    for rows in (np.s_[::2], np.s_[1::2]):
        assert np.array_equal(frame.pixels[rows], denoise(frame.raw[rows]))
    with closing(VideoReader(tmp_path / name)) as reader:
        assert (reader.format.field_order, reader.first.interlaced_frame) == (stated, True)
        assert reader.stream.codec_context.field_order == {"tt": 2, "bb": 3}[stated]
        recorded = Converter(reader.format).to_pixels(reader.first)
    step = recorded[::2].mean((0, 1)) - recorded[1::2].mean((0, 1))
    assert np.abs(step - (-6, 6, 14)).max() < 2.5


@pytest.mark.parametrize("wrong", [{"frames": "3"}, {"deadline_ms": (1, 2)}, {"overwrite": "no"}])
def test_an_argument_of_a_wrong_type_gets_one_line(wrong):
    with pytest.raises(WhitenerError, match="it must be"):
        Pipeline("demo://", Backend(), **wrong)
