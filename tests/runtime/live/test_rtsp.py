"""RTSP in and out, against mediamtx on loopback."""

import json
import signal
import socket
import subprocess
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from fractions import Fraction
from itertools import pairwise
from threading import Event

import av
import numpy as np
import pytest
from live_parts import Backend, Collector, endless, program, running, wait_until

from whitener_edge import Pipeline, WhitenerError
from whitener_edge.live import Feed
from whitener_edge.runtime.live.sources import receiver

PASSWORD = "hunter2secret"
COLOUR = np.array([40, 60, 200], np.uint8)


class Server:
    def __init__(self, folder):
        self.command = [program("mediamtx"), folder / "mediamtx.yml"]
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.url = f"rtsp://nurse:{PASSWORD}@127.0.0.1:{self.port}/scope"
        permissions = [{"action": "publish"}, {"action": "read"}]
        settings = {
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": ["tcp"],
            **dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False),
            "authInternalUsers": [{"user": "nurse", "pass": PASSWORD, "permissions": permissions}],
            "paths": {"all_others": None},
        }
        self.command[1].write_text(json.dumps(settings))

    def start(self):
        self.process = subprocess.Popen(self.command, cwd=self.command[1].parent)
        wait_until(self._is_listening)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def _is_listening(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True


def painted(size=lambda: (90, 160)):
    while True:
        yield np.full((*size(), 3), COLOUR)
        time.sleep(0.02)


@pytest.fixture
def server(tmp_path):
    (server := Server(tmp_path)).start()
    yield server
    server.stop()


@pytest.fixture
def publisher(server):
    with Pipeline(painted(), Backend(), [server.url], deadline_ms=9000) as live:
        wait_until(lambda: live.stats.outputs[0].written)
        yield live


def test_both_ends_recover_when_the_server_is_stopped_and_restarted(server, publisher, caplog):
    seen = Collector()
    with Pipeline(server.url, Backend(), [seen]) as reader:
        assert np.abs(seen.wait_for("denoised").pixels - COLOUR.astype(int)).max() <= 2
        server.stop()
        assert seen.wait_for("no_signal").pixels.mean() < 20
        wait_until(lambda: publisher.stats.outputs[0].missed)
        server.start()
        assert np.abs(seen.wait_for("denoised").pixels - COLOUR.astype(int)).max() <= 2
    assert (
        reader.stats.source == publisher.stats.outputs[0].name == f"rtsp://127.0.0.1:{server.port}"
    )
    assert f"cannot publish to {reader.stats.source}: " in caplog.text
    assert PASSWORD not in f"{caplog.text}{reader.stats}{publisher.stats}"


def test_a_server_that_freezes_gives_no_signal_and_is_left(server, publisher, monkeypatch, caplog):
    monkeypatch.setattr(receiver, "STALL_SECONDS", 1)
    seen = Collector()
    with Pipeline(server.url, Backend(), [seen]):
        seen.wait_for("denoised")
        server.process.send_signal(signal.SIGSTOP)
        seen.wait_for("no_signal")
        wait_until(lambda: "no video in 1 s" in caplog.text)
        server.process.send_signal(signal.SIGCONT)
        seen.wait_for("denoised")


def test_viewers_get_a_new_size_fitted_and_no_signal_for_a_lost_source(server):
    size, seen = [(90, 160)], Collector()

    def source():
        frames = painted(lambda: size[0])
        while size[0]:
            yield next(frames)
        raise OSError("unplugged")

    with Pipeline(source, Backend(), [server.url], deadline_ms=9000) as publisher:
        wait_until(lambda: publisher.stats.outputs[0].written)
        with Pipeline(server.url, Backend(), [seen]):
            assert seen.wait_for("denoised").pixels.shape == (90, 160, 3)
            size[0] = (181, 181)
            wait_until(lambda: seen.pictures[-1].pixels[45, 5].max() < 10)
            assert np.abs(seen.pictures[-1].pixels[45, 80] - COLOUR.astype(int)).max() <= 3
            size[0] = None
            wait_until(lambda: seen.pictures[-1].pixels.mean() < 20)


@contextmanager
def network_camera(url, codec, options, sizes):
    """As other makers publish: with sound, and a new encoder for each size that is asked for."""

    muxing = {"rtsp_transport": "tcp", "max_interleave_delta": "1"}  # the sound never comes

    def publish():
        with av.open(url, "w", "rtsp", container_options=muxing) as container:
            stream = container.add_stream(codec, 25, options)
            stream.codec_context.height, stream.codec_context.width = sizes[-1]
            container.add_stream("pcm_mulaw", 8000, layout="mono")
            encoder = None
            for number, picture in enumerate(painted(lambda: sizes[-1])):
                if done.is_set():
                    return
                if not encoder or (encoder.height, encoder.width) != picture.shape[:2]:
                    encoder = av.CodecContext.create(codec, "w")
                    encoder.height, encoder.width = picture.shape[:2]
                    encoder.pix_fmt, encoder.time_base = "yuv420p", Fraction(1, 25)
                    encoder.options = dict(options)
                frame = av.VideoFrame.from_ndarray(picture, "bgr24")
                frame.pts = number
                for packet in encoder.encode(frame):
                    packet.stream = stream
                    container.mux(packet)
                    started.set()

    started, done = Event(), Event()
    with ThreadPoolExecutor(1) as pool:
        publishing = pool.submit(publish)
        try:
            wait_until(lambda: started.is_set() or publishing.done())
            yield
        finally:
            done.set()
            publishing.result()


@pytest.mark.parametrize(
    ("codec", "options"),
    [
        ("libx264", {"g": "10", "bf": "2", "preset": "superfast"}),
        ("libx265", {"g": "10", "tune": "zerolatency", "x265-params": "log-level=none"}),
    ],
)
def test_a_camera_may_change_its_size(server, codec, options):
    sizes, seen = [(96, 160)], Collector()
    with network_camera(server.url, codec, options, sizes), Pipeline(server.url, Backend(), [seen]):
        assert seen.wait_for("denoised").pixels.shape == (96, 160, 3)
        sizes.append((128, 192))
        wait_until(lambda: seen.pictures[-1].pixels.shape == (128, 192, 3))
    assert all(np.abs(each.pixels - COLOUR.astype(int)).max() <= 5 for each in seen.pictures)


def test_the_command_reads_publishes_and_keeps_the_password_to_itself(server, publisher, tmp_path):
    outputs = {"WHITENER_EDGE_OUTPUT": f"{server.url}-clean out.mp4"}
    with running(tmp_path, server.url, "--frames", 40, "--stats", "s.json", **outputs) as run:
        said = "".join(run.communicate(timeout=60))
    assert run.returncode == 0, said
    stats = (tmp_path / "s.json").read_text()
    assert [each["written"] > 0 for each in json.loads(stats)["outputs"]] == [True, True]
    assert PASSWORD not in said + stats
    assert PASSWORD.encode() not in (tmp_path / "out.mp4").read_bytes()


def test_a_wrong_password_is_named_as_the_cause_and_not_shown(server, publisher):
    wrong = server.url.replace("@", "x@")
    with pytest.raises(WhitenerError, match=r"cannot read rtsp://127.*401") as raised:
        Pipeline(wrong, Backend())
    assert PASSWORD not in "".join(traceback.format_exception(raised.value))


def test_a_server_that_never_answers_holds_up_no_other_output():
    seen = Collector()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"rtsp://nurse:{PASSWORD}@127.0.0.1:{silent.getsockname()[1]}/scope"
        live = Pipeline(endless(), Backend(), [url, seen])
        wait_until(lambda: live.stats.outputs[0].problem)
        live.stop()
        with pytest.raises(WhitenerError, match="cannot publish") as raised:
            live.wait()
    assert max(later.captured - early.captured for early, later in pairwise(seen.frames)) < 1.5
    assert live.stats.outputs[0].missed == live.stats.frames_out
    assert PASSWORD not in str(raised.value)


def test_an_output_that_got_no_frame_is_no_error():
    with Pipeline(Feed(), Backend(), ["rtsp://127.0.0.1:9/unused"]) as live:
        pass
    assert live.stats.outputs[0].problem is None
