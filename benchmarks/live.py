"""Latency from capture to sink, beside the model's own time in a plain loop at the same pace.

    python benchmarks/live.py DATA [--seconds 20]

DATA holds `clips/laparoscopy.mp4`. Keep the machine idle.
"""

import argparse
import json
import shutil
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import av
import cv2
import numpy as np
from processes import cli

from whitener_edge import Denoiser, Pipeline
from whitener_edge.live import Sink
from whitener_edge.media.video.media import VideoMedia

SIZES, FPS, OVERLOAD, ALLOWANCE_MS = [(640, 480), (1280, 720), (1920, 1080), (3840, 2160)], 25, 4, 5


class Stopwatch(Sink):
    def __init__(self):
        self.milliseconds = []

    def write(self, frame):
        self.milliseconds.append(1000 * (time.monotonic() - frame.captured))


def camera(frames, fps, seconds):
    """As a driver does, it stamps each frame with when it was due, however late it is read."""
    start = time.monotonic()
    for number, frame in enumerate(islice(cycle(frames), round(fps * seconds))):
        due = start + number / fps
        time.sleep(max(0, due - time.monotonic()))
        yield frame, due


def plain_loop(denoise, source):
    """The time of each call, and each result's age."""
    stream, calls, ages = denoise.stream(), [], []
    for frame, due in source:
        started = time.monotonic()
        stream(frame)
        calls.append(1000 * (time.monotonic() - started))
        ages.append(1000 * (time.monotonic() - due))
    return calls, ages


def piped(denoise, source, *outputs):
    watch = Stopwatch()
    with Pipeline(source, denoise, [watch, *outputs], overwrite=True) as live:
        live.wait()
    return np.percentile(watch.milliseconds, (50, 99)), live.stats


def show(name, latency, model, limit, dropped):
    print(
        f"  {name:34}{latency[0]:7.1f}{latency[1]:7.1f}{model[0]:8.1f}{model[1]:7.1f}{limit:7.1f}"
        f"{dropped:8}  {'ok' if latency[1] <= limit else 'OVER'}",
        flush=True,
    )


def show_run(name, latency, stats):
    model = (stats.denoise_ms.p50, stats.denoise_ms.p99)
    show(name, latency, model, model[1] + ALLOWANCE_MS, stats.dropped)


def show_command(name, folder, *arguments):
    cli(
        "run",
        *arguments,
        "--temporal",
        "off",
        "--output",
        "null",
        "--overwrite",
        "--stats",
        file := f"{folder}/stats.json",
    )
    stats = json.loads(Path(file).read_text())
    latency, model = (
        (each["p50"], each["p99"])
        for each in (stats["outputs"][0]["latency_ms"], stats["denoise_ms"])
    )
    show(name, latency, model, model[1] + ALLOWANCE_MS, stats["dropped"])


def write_video(path, frames, seconds):
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", FPS, {"crf": "20", "preset": "veryfast"})
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        for frame in islice(cycle(frames), round(FPS * seconds)):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "bgr24")))
        container.mux(stream.encode(None))
    return path


def measure(denoise, frames, seconds, folder):
    denoise(frames[0])
    calls, _ = plain_loop(denoise, ((frame, 0) for frame in frames * 2))
    if np.median(calls) < 1000 / FPS:
        keeping_up(denoise, frames, seconds, folder)
    overloaded(denoise, frames, seconds, np.median(calls) / OVERLOAD)


def keeping_up(denoise, frames, seconds, folder):
    calls, ages = plain_loop(denoise, camera(frames, FPS, seconds))
    alone = np.percentile(calls, (50, 99))
    show("a plain loop", np.percentile(ages, (50, 99)), alone, alone[1] + ALLOWANCE_MS, 0)
    show_run("Pipeline", *piped(denoise, camera(frames, FPS, seconds)))
    show_run(
        "Pipeline, recording .mp4", *piped(denoise, camera(frames, FPS, seconds), f"{folder}/a.mp4")
    )
    show_command("run FILE", folder, write_video(f"{folder}/in.mp4", frames, seconds))
    if shutil.which("gst-launch-1.0"):
        height, width = frames[0].shape[:2]
        caps = f"video/x-raw,format=YUY2,width={width},height={height},framerate={FPS}/1"
        source = f"gst://videotestsrc is-live=true pattern=colors ! {caps}"
        show_command("run gst://", folder, source, "--frames", round(FPS * seconds))


def overloaded(denoise, frames, seconds, period):
    fps = 1000 / period
    calls, ages = plain_loop(denoise, camera(frames, fps, seconds / OVERLOAD))
    alone = np.percentile(calls, (50, 99))
    limit = 2 * alone[0] + period
    show(f"{fps:.0f} fps, a plain loop", np.percentile(ages, (50, 99)), alone, limit, 0)
    latency, stats = piped(denoise, camera(frames, fps, seconds))
    model = (stats.denoise_ms.p50, stats.denoise_ms.p99)
    show(f"{fps:.0f} fps, Pipeline", latency, model, limit, stats.dropped)


def round_trip(denoise, frames, seconds, url):
    """From one pipeline's source, through the server, to another's output."""
    sent, ages = {}, []

    def stamped():
        for number, (frame, due) in enumerate(camera(frames, FPS, seconds)):
            frame = frame.copy()
            frame[:32, :384] = (255 * (number >> np.arange(12) & 1)).repeat(32)[:, None]
            sent[number] = due
            yield frame, due

    def read(frame):
        number = (frame[16, 16:384:32, 1] > 127) @ (1 << np.arange(12))
        if number > FPS:  # it has started
            ages.append(1000 * (time.monotonic() - sent[number]))

    with Pipeline(stamped(), denoise, [url]) as publisher:
        time.sleep(1)
        with Pipeline(url, denoise, [read]) as reader:
            reader.bypass = True
            publisher.wait(seconds - 2)
    print("  through RTSP and back: {:.0f} ms, p99 {:.0f}".format(*np.percentile(ages, (50, 99))))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seconds", type=float, default=20, help="for each row")
    parser.add_argument("--heights", type=int, nargs="*", default=[size[1] for size in SIZES])
    parser.add_argument("--rtsp", help="a path on an RTSP server to publish to and read back")
    arguments = parser.parse_args()
    with VideoMedia(arguments.data / "clips/laparoscopy.mp4") as video:
        clip = [each.pixels for each in islice(video.frames(), 50)]
    print(f"{'ms':36}latency    p99   model    p99  limit dropped")
    with Denoiser(temporal=False) as denoise, tempfile.TemporaryDirectory() as folder:
        for size in SIZES:
            if size[1] in arguments.heights:
                print("{}x{} at {} fps".format(*size, FPS))
                frames = [cv2.resize(frame, size) for frame in clip]
                measure(denoise, frames, arguments.seconds, folder)
                if arguments.rtsp and size == SIZES[1]:
                    round_trip(denoise, frames, arguments.seconds, arguments.rtsp)


if __name__ == "__main__":
    main()
