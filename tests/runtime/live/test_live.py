"""`Pipeline`: its accounts, and what it does when a source, the backend or an output fails."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from threading import Event

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from live_parts import (
    Backend,
    Collector,
    check_pipelines_at_once,
    endless,
    number_of,
    numbered,
    videos_of_five_kinds,
    wait_until,
)
from samples import read_video, write_video

from whitener_edge import Denoiser, Pipeline, WhitenerError
from whitener_edge.live import Feed
from whitener_edge.runtime.live import capture, guard, loop, notices, outlet
from whitener_edge.runtime.live.stats import Durations


@pytest.fixture
def hurried(monkeypatch):
    monkeypatch.setattr(guard, "_FIRST_PROBATION", 0.1)
    monkeypatch.setattr(guard, "_STUCK_SECONDS", 0.2)
    monkeypatch.setattr(outlet, "_PATIENCE_SECONDS", 0.5)
    monkeypatch.setattr(capture, "_FIRST_PAUSE", 0.001)
    monkeypatch.setattr(loop, "_SECONDS_TO_CLOSE_SOURCE", 0.2)


@pytest.fixture
def release():
    """What blocks on this is let go when the test ends."""
    yield (event := Event())
    event.set()


def test_a_slow_denoiser_gets_the_newest_frame_and_drops_are_counted():
    busy, all_sent, seen = Event(), Event(), Collector()

    def source():
        yield numbered(0)
        busy.wait(30)
        yield from map(numbered, range(1, 50))
        all_sent.set()

    backend = Backend(lambda _: (busy.set(), all_sent.wait(30)))
    with Pipeline(source(), backend, [seen], deadline_ms=30_000) as live:
        live.wait()
    assert [number_of(frame.pixels) for frame in seen.pictures] == [0, 49]
    assert (live.stats.frames_in, live.stats.frames_out, live.stats.dropped) == (50, 2, 48)
    assert seen.closed.is_set()


@given(st.lists(st.sampled_from(["frame", "burst", "fault", "bypass", "pause"]), max_size=12))
def test_every_frame_is_accounted_for_and_none_goes_back_in_time(events):
    feed, seen, sent, faults = Feed(), Collector(), 0, []
    backend = Backend(lambda _: faults and 1 / faults.pop())
    with Pipeline(feed, backend, [seen, lambda _: time.sleep(0.002)]) as live:
        for event in events:
            faults += [0] * (event == "fault")
            live.bypass ^= event == "bypass"
            time.sleep(0.003 * (event == "pause"))
            for _ in range(20 if event == "burst" else 1):
                feed.put(numbered(sent))
                sent += 1
        feed.close()
        live.wait()
    stats, numbers = live.stats, [number_of(frame.pixels) for frame in seen.pictures]
    assert (stats.frames_in, stats.frames_out) == (sent, len(numbers))
    assert stats.passed_through == sum(frame.status != "denoised" for frame in seen.pictures)
    assert all(each.written + each.missed == stats.frames_out for each in stats.outputs)
    assert all(earlier < later for earlier, later in pairwise([*numbers, sent]))
    assert numbers[-1:] == list(range(sent))[-1:]


def test_a_failing_backend_passes_raw_frames_and_comes_back(hurried, caplog):
    broken, seen = Event(), Collector()

    def fail(_):
        if broken.is_set():
            raise RuntimeError("out of memory")

    with Pipeline(endless(), Backend(fail), [seen], deadline_ms=9000) as live:
        seen.wait_for("denoised")
        broken.set()
        raw = seen.wait_for("passed_through")
        wait_until(lambda: live.stats.passed_through > 5)
        broken.clear()
        seen.wait_for("denoised")
    assert raw.pixels is raw.raw
    assert seen.changes == ["denoised", "passed_through", "denoised"]
    assert live.stats.backend_faults == caplog.text.count("out of memory") == 1


def test_a_backend_that_never_returns_is_left_behind(hurried, release):
    hangs, seen = [], Collector()
    backend = Backend(lambda _: hangs and hangs.pop().wait(60))
    with Pipeline(endless(), backend, [seen]) as live:
        seen.wait_for("denoised")
        hangs.append(release)
        seen.wait_for("passed_through")
        seen.wait_for("denoised")
    assert live.stats.backend_faults >= 1


def test_the_frame_that_goes_out_at_the_deadline_is_the_newest(hurried, release):
    feed, seen, busy = Feed(), Collector(), Event()
    backend = Backend(lambda _: (busy.set(), release.wait(60)))
    with Pipeline(feed, backend, [seen], deadline_ms=500) as live:
        feed.put(numbered(0))
        busy.wait(30)
        feed.put(numbered(1))
        assert number_of(seen.wait_for("passed_through").pixels) == 1
    assert (live.stats.frames_in, live.stats.dropped) == (2, 1)


def test_a_backend_that_fails_now_and_then_does_not_flicker(hurried):
    calls, seen = iter(range(1, 10**6)), Collector()
    backend = Backend(lambda _: 1 / (next(calls) % 8))
    with Pipeline(endless(), backend, [seen], frames=150) as live:
        live.wait()
    assert seen.changes[:2] == ["denoised", "passed_through"]
    assert len(seen.changes) <= 6  # without probation, there would be 37


def test_a_steady_slow_model_is_not_taken_for_a_stalled_one():
    with Pipeline(endless(), Backend(lambda _: time.sleep(0.25)), frames=80) as live:
        live.wait()
    assert live.stats.passed_through == 0 < live.stats.dropped


def test_a_long_deadline_also_holds_while_the_backend_warms_up(monkeypatch):
    monkeypatch.setattr(guard, "_LONGEST_DEADLINE", 0.01)
    backend = Backend(lambda _: time.sleep(0.05))
    with Pipeline("demo://", backend, frames=1, deadline_ms=30_000) as live:
        live.wait()
    assert (live.stats.frames_out, live.stats.passed_through) == (1, 0)


def test_a_silent_source_gives_no_signal_to_every_output(tmp_path):
    feed, seen, arrays = Feed(), Collector(), []
    outputs = [seen, arrays.append, tmp_path / "out.mkv"]
    with Pipeline(feed, Backend(), outputs, no_signal_ms=200) as live:
        feed.put(numbered(0))
        card = seen.wait_for("no_signal").pixels
        wait_until(lambda: arrays and np.array_equal(arrays[-1], card))
        assert live.stats.status == "no_signal"
        feed.put(numbered(1))
        feed.close()
        live.wait()
    assert card.shape == numbered(0).shape
    assert 0 < card.mean() < 20
    assert seen.changes == ["denoised", "no_signal", "denoised"]
    assert (live.stats.frames_out, live.stats.signal_losses) == (2, 1)
    first, *between, last = (each.to_ndarray(format="bgr24") for each in read_video(outputs[2]))
    assert (number_of(first), number_of(last)) == (0, 1)
    assert np.array_equal(between[0], card)


def test_a_slow_source_is_not_taken_for_a_lost_one():
    with Pipeline(endless(0.6), Backend(), frames=3) as live:
        live.wait()
    assert (live.stats.frames_out, live.stats.signal_losses) == (3, 0)


def test_a_source_that_fails_a_hundred_times_leaves_nothing_behind(hurried, caplog):
    opened, closed, threads = [], [], threading.active_count()

    def connect():
        opened.append(True)
        try:
            yield numbered(len(opened))
            if len(opened) <= 100:
                raise OSError("lost rtsp://nurse:hunter2@camera/live")
        finally:
            closed.append(True)

    with Pipeline(connect, Backend(), ["null"]) as live:
        live.wait()
    assert live.stats.frames_in == len(closed) == 101
    assert live.stats.reconnects == 100
    assert "lost rtsp://camera" in caplog.text
    assert "hunter2" not in caplog.text
    wait_until(lambda: threading.active_count() <= threads)


def test_without_reconnecting_a_lost_source_is_an_error_and_the_recording_is_kept(tmp_path):
    def connect():
        yield numbered(0)
        raise OSError("unplugged")

    live = Pipeline(connect, Backend(), [tmp_path / "out.mp4"], reconnect=False)
    with pytest.raises(OSError, match="unplugged"):
        live.wait()
    assert len(read_video(tmp_path / "out.mp4")) == 1


def test_nothing_that_is_stuck_keeps_a_pipeline_from_ending(hurried, release, caplog):
    def source():
        yield from map(numbered, range(3))
        release.wait(60)

    seen, stuck = Collector(), lambda _: release.wait(60)
    with Pipeline(source(), Backend(stuck), [stuck, seen], deadline_ms=20) as live:
        wait_until(lambda: seen.pictures)
    assert seen.closed.is_set()
    assert live.stats.outputs[0].missed == live.stats.frames_out
    assert "is blocked" in caplog.text


def test_a_blocked_log_holds_up_no_frame(monkeypatch, release):
    monkeypatch.setattr(notices._log, "handle", lambda _: release.wait(60))
    with Pipeline(endless(), Backend(lambda _: 1 / 0)) as live:
        wait_until(lambda: live.stats.passed_through > 5, seconds=20)
        release.set()


def test_a_blocked_output_holds_up_no_other(release):
    seen = Collector()
    with Pipeline(endless(), Backend(), [lambda _: release.wait(60), seen]) as live:
        wait_until(lambda: len(seen.pictures) >= 10)
        release.set()
    blocked, free = live.stats.outputs
    assert (blocked.missed >= 8, free.missed) == (True, 0)
    assert live.stats.missed_by_outputs == blocked.missed


def test_a_failing_output_is_reported_and_the_others_go_on():
    seen = Collector()
    live = Pipeline(endless(), Backend(), [lambda _: 1 / 0, seen], frames=10)
    with pytest.raises(ZeroDivisionError):
        live.wait()
    dead = live.stats.outputs[0]
    assert (live.stats.frames_in, dead.written, dead.missed) == (10, 0, len(seen.pictures))
    assert "division" in dead.problem


def test_strength_and_bypass_act_while_it_runs(phantom):
    feed, seen, noisy = Feed(), Collector(), phantom.noisy(0)

    def result():
        count = len(seen.pictures)
        feed.put(noisy)
        return wait_until(lambda: seen.pictures[count:])[0]

    with Denoiser() as denoise, Pipeline(feed, denoise, [seen], deadline_ms=30_000) as live:
        for live.strength in (1, 0.5):
            assert np.array_equal(result().pixels, denoise(noisy))
            assert denoise.strength == live.strength
        live.bypass = True
        assert (bypassed := result()).status == "bypassed"
        assert np.array_equal(bypassed.pixels, noisy)
        live.bypass = False
        assert result().status == "denoised"


def test_streams_on_many_threads_give_what_each_gives_alone(denoise, phantom):
    def play(video):
        return list(map(denoise.stream(), video))

    videos = videos_of_five_kinds(phantom) * 2
    with ThreadPoolExecutor(len(videos)) as pool:
        np.testing.assert_equal(list(pool.map(play, videos)), list(map(play, videos)))


def test_pipelines_may_share_a_denoiser(denoise, phantom):
    check_pipelines_at_once(denoise, phantom)


def test_a_file_plays_upright_at_its_own_pace(tmp_path, phantom, denoise):
    video = write_video(
        tmp_path / "in.mkv", [phantom.noisy(0)] * 3, stamps=[0, 100, 1300], rotation=90
    )
    seen = []
    with Pipeline(video, denoise, [seen.append, tmp_path / "out.mkv"]) as live:
        assert live.wait()
    assert np.array_equal(seen[0], denoise(np.rot90(phantom.noisy(0))))
    recorded = read_video(tmp_path / "out.mkv")
    assert recorded[-1].time >= 1.3
    assert (recorded[0].rotation, recorded[0].width) == (0, 240)
    assert live.stats.signal_losses == 0  # a long frame in a file is no lost signal


def test_a_wrong_setting_ends_the_run(tmp_path):
    deep = [np.full((16, 16), 60000, np.uint16)] * 2
    video = write_video(tmp_path / "in.mkv", deep, pix_fmt="gray16le", given="gray16le")
    with pytest.raises(WhitenerError, match="bit depth"):
        Pipeline(video, Denoiser(bit_depth=10)).wait()


def test_a_program_that_forgets_to_close_still_gets_a_whole_recording(tmp_path):
    program = (
        "import time, whitener_edge as w\n"
        "live = w.Pipeline('demo://', w.Denoiser(), ['out.mp4'])\n"
        "while not live.stats.frames_out: time.sleep(0.01)"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True, timeout=60)
    assert len(read_video(tmp_path / "out.mp4")) >= 1


def test_a_file_that_is_being_made_outlives_pythons_exit_handlers(tmp_path):
    program = (
        "import atexit, pathlib\n"
        "from whitener_edge.staging import staged\n"
        "with staged(pathlib.Path('out'), False) as partial:\n"
        "    atexit._run_exitfuncs()\n"
        "    partial.touch()"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True, timeout=60)
    assert [each.name for each in tmp_path.iterdir()] == ["out"]


@given(st.lists(st.floats(0.001, 10), min_size=1, max_size=300))
def test_latency_percentiles_are_within_a_percent(seconds):
    durations = Durations()
    for each in seconds:
        durations.add(each)
    latency = durations.summary()
    expected = 1000 * np.quantile(seconds, (0.5, 0.99, 1), method="inverted_cdf")
    assert (latency.p50, latency.p99, latency.max) == pytest.approx(expected, rel=0.01)
