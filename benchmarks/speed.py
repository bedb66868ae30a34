"""Every feature's speed through the SDK and the CLI, beside the peers in the same run. Linux only.

    python benchmarks/speed.py DATA [--only start frames ...] [--plot FILE.svg]

DATA holds `clips/laparoscopy.mp4`, which is resized and given fresh noise, and `pairs/clip`.
It needs the train extra, `ffmpeg`, and `pip install bm3d matplotlib`. Keep the machine idle.
"""

import argparse
import itertools
import json
import tempfile
import time
from functools import cache, partial
from pathlib import Path
from statistics import median

import av
import cv2
import numpy as np
from peers import FORMATS, PEERS
from processes import cli, measured
from quality import read
from temporal import mean_psnr, with_sensor_noise

from whitener_edge import Denoiser, Pipeline, QualityScorer
from whitener_edge.runtime.cores import usable_cores

SIZES = [(256, 256), (575, 577), (1280, 720), (1920, 1080), (3840, 2160)]
KINDS = {
    "colour 8": lambda frame: frame,
    "grey 8": lambda frame: frame[..., 1].copy(),
    "colour 16": lambda frame: frame * np.uint16(257),
    "grey 16": lambda frame: frame[..., 1] * np.uint16(257),
}
FIRST_FRAME, CLIP_FRAMES, PIXELS_PER_VIDEO = 180, 6, 6e7


def seconds_of(work, *arguments, **options):
    started = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - started


def cpu_seconds_of(work, *arguments):
    started = time.process_time()
    work(*arguments)
    return time.process_time() - started


def with_a_third_black(frame):
    """As an endoscope's processor draws it: a sixth on each side, with no noise."""
    framed, side = frame.copy(), frame.shape[1] // 6
    framed[:, :side] = framed[:, -side:] = 0
    return framed


def milliseconds_each(denoise, frames, seconds=0.4):
    """The first call sets things up, and does not count."""
    spans, clip = [], itertools.cycle(frames + frames[-2:0:-1])
    while len(spans) < 4 or sum(spans[1:]) < seconds:
        spans.append(seconds_of(denoise, next(clip)))
    return 1000 * median(spans[1:])


def peer_milliseconds(denoise, frames):
    """Without the time that it takes to start, unless one frame takes long enough to hide that."""
    one = seconds_of(denoise, frames[:1])
    if one > 1:
        return 1000 * one
    more = round(np.clip(1.5 / one, 2, 40))
    longer = [*itertools.islice(itertools.cycle(frames), 1 + more)]
    return 1000 * (seconds_of(denoise, longer) - seconds_of(denoise, frames[:1])) / more


def row(*cells):
    texts = [
        f"{cell:.3g}"
        if isinstance(cell, float) and cell < 100
        else f"{cell:.0f}"
        if isinstance(cell, float)
        else str(cell)
        for cell in cells
    ]
    print("|", " | ".join(texts), "|", flush=True)


class Bench:
    def __init__(self, data, scratch, plot):
        self.data, self.scratch, self.plot = data, scratch, plot
        self.footage = data / "clips/laparoscopy.mp4"
        self._names = itertools.count()
        self.clip, self.video = cache(self._clip), cache(self._video)

    def new_path(self, suffix=""):
        return self.scratch / f"{next(self._names)}{suffix}"

    def _clip(self, size):
        reader, rng = cv2.VideoCapture(str(self.footage)), np.random.default_rng(0)
        reader.set(cv2.CAP_PROP_POS_FRAMES, FIRST_FRAME)
        frames = (cv2.resize(reader.read()[1], size) for _ in range(CLIP_FRAMES))
        return [with_sensor_noise(rng, frame) for frame in frames]

    def _video(self, size, kind, codec="ffv1", count=None):
        """The path and the number of frames."""
        frames, path = list(map(KINDS[kind], self.clip(size))), self.new_path(".mkv")
        own, planar = FORMATS[frames[0].ndim, frames[0].itemsize]
        count = count or round(PIXELS_PER_VIDEO / (size[0] * size[1]))
        with av.open(str(path), "w") as container:
            lossless = codec == "ffv1"
            stream = container.add_stream(
                codec, 25, {"level": "3"} if lossless else {"preset": "veryfast"},
                width=size[0], height=size[1], pix_fmt=planar if lossless else "yuv420p",
            )  # fmt: skip
            for frame in itertools.islice(itertools.cycle(frames + frames[-2:0:-1]), count):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, own)))
            container.mux(stream.encode(None))
        return path, count

    def start(self):
        row("From start to exit", "s", "MB")
        frame = "import numpy; frame = numpy.zeros((720, 1280, 3), 'uint8'); "
        ours = "from whitener_edge import Denoiser; "
        for name, run in {
            "import cv2": partial(measured, "import cv2"),
            "the same, and NLM on a 720p frame": partial(
                measured, frame + "import cv2; cv2.fastNlMeansDenoisingColored(frame)"
            ),
            "import whitener_edge": partial(measured, ours),
            "the same, and a stream's first 720p frame": partial(
                measured, frame + ours + "Denoiser().stream()(frame)"
            ),
            "--help": partial(cli, "--help"),
            "run --frames 1": partial(cli, "run", self.footage, "--output", "null", "--frames", 1),
        }.items():
            row(name, *sorted(run() for _ in range(3))[1])

    def frames(self):
        row("ms a frame", "", "fast", "its stream", "best", "its stream", *PEERS, "NLM / stream")
        with Denoiser() as fast, Denoiser("best") as best:
            for size, (kind, convert) in itertools.product(SIZES, KINDS.items()):
                frames = list(map(convert, self.clip(size)))
                ours = [milliseconds_each(f, frames) for d in (fast, best) for f in (d, d.stream())]
                peers = [
                    peer_milliseconds(make(strengths[1]), frames)
                    if name != "BM3D" or size == SIZES[0]
                    else ""
                    for name, (make, strengths) in PEERS.items()
                ]
                row("{}x{}".format(*size), kind, *ours, *peers, peers[0] / ours[1])

    def stream(self):
        """The headline ratios. The ways take turns, so that a busy moment slows them all."""
        row(
            "fast",
            "",
            "single ms",
            "stream ms",
            "NLM ms",
            "NLM / stream",
            "a third black: times as fast",
        )
        nlm = PEERS["OpenCV NLM"][0](PEERS["OpenCV NLM"][1][1])
        with Denoiser() as fast:
            for size, kind in itertools.product(SIZES[2:4], list(KINDS)[:3]):
                frames = list(map(KINDS[kind], self.clip(size)))
                framed = [with_a_third_black(each) for each in frames]
                ways = [(fast, frames), (fast.stream(), frames), (fast.stream(), framed)]
                clip = [*range(CLIP_FRAMES), *range(CLIP_FRAMES - 2, 0, -1)] * 2
                spans = [[seconds_of(way, given[n]) for way, given in ways] for n in clip]
                single, stream, black = 1000 * np.median(spans[5:], 0)
                peer = peer_milliseconds(nlm, frames)
                row(
                    "{}x{}".format(*size), kind, single, stream, peer, peer / stream, stream / black
                )

    def stages(self):
        """`clean` against its stages, each alone. Together they need the sum of their CPU time."""
        from whitener_edge.offline import clean

        row("ms a frame", "decoding", "model", "encoding", "their share of the cores", "clean")
        video, count = self.video(SIZES[2], "colour 8", count=36)
        short, few = self.video(SIZES[2], "colour 8", count=6)
        with av.open(str(video)) as container, Denoiser("best") as best:
            decoded = []
            decoding = cpu_seconds_of(decoded.extend, container.decode(video=0))
            frames, stream = [each.to_ndarray(format="bgr24") for each in decoded], best.stream()
            results = [stream(frames[0])]
            model = cpu_seconds_of(results.extend, map(stream, frames))
        encoder = av.CodecContext.create("ffv1", "w")
        encoder.width, encoder.height = SIZES[2]
        encoder.pix_fmt, encoder.options = "yuv444p", {"level": "3", "g": "1"}
        pictures = [
            av.VideoFrame.from_ndarray(each, "bgr24").reformat(format="yuv444p")
            for each in results[1:]
        ]
        encoding = cpu_seconds_of(list, map(encoder.encode, pictures))
        *_, start, whole = (
            seconds_of(clean, each, self.new_path(".mkv")) for each in (short, short, video)
        )
        stages = [1000 * each / count for each in (decoding, model, encoding)]
        share = sum(stages) / usable_cores()
        row("{}x{}".format(*SIZES[2]), *stages, share, 1000 * (whole - start) / (count - few))

    def run(self):
        row(
            "run, H.264 at 25 fps",
            "fps",
            "dropped",
            "p50 ms",
            "p99 ms",
            "MB",
            "Pipeline: fps",
            "p99 ms",
        )
        for size, temporal in [(SIZES[0], "on"), *itertools.product(SIZES[2:], ("on", "off"))]:
            video, _ = self.video(size, "colour 8", "libx264", 50 if size == SIZES[-1] else 100)
            options = (
                "--output",
                "null",
                "--temporal",
                temporal,
                "--stats",
                path := self.new_path(),
            )
            _, memory = cli("run", video, *options)
            stats = json.loads(path.read_text())
            with Denoiser(temporal=temporal == "on") as denoise, Pipeline(video, denoise) as live:
                live.wait()
            row(
                "{}x{}, temporal {}".format(*size, temporal), stats["fps"], stats["dropped"],
                stats["latency_ms"]["p50"], stats["latency_ms"]["p99"], memory,
                live.stats.fps, live.stats.latency_ms.p99,
            )  # fmt: skip

    def files(self):
        from whitener_edge.offline import clean

        row(
            "FFV1, frames a second",
            "",
            "clean",
            "MB",
            "in Python",
            "--model fast",
            "score",
            "QualityScorer",
        )
        cases = [*itertools.product(SIZES[::2], ["colour 8"])]
        cases += itertools.product([SIZES[2]], list(KINDS)[1:])
        with QualityScorer() as scorer:
            for size, kind in cases:
                video, count = self.video(size, kind)
                seconds, memory = cli("clean", video, self.new_path(".mkv"))
                row(
                    "{}x{}".format(*size), kind, count / seconds, memory,
                    count / seconds_of(clean, video, self.new_path(".mkv")),
                    count / cli("clean", video, self.new_path(".mkv"), "--model", "fast")[0],
                    count / cli("score", video)[0],
                    1000 / milliseconds_each(scorer, list(map(KINDS[kind], self.clip(size)))),
                )  # fmt: skip

    def models(self):
        from whitener_edge.export import export
        from whitener_edge.training.adaptation import adapt

        row("Seconds", "footage", "command", "MB", "in Python")
        for size, kind in [(SIZES[0], "grey 16"), (SIZES[2], "colour 8")]:
            video, _ = self.video(size, kind, count=CLIP_FRAMES)
            footage = "{}x{}, {}".format(*size, kind)
            command = cli("export", "fast", "--out", self.new_path(), "--calibration", video)
            row(
                "export",
                footage,
                *command,
                seconds_of(export, "fast", self.new_path(), calibration=video),
            )
        command = cli("adapt", video, "--out", self.new_path(), "--steps", 50)
        row(
            "adapt, 50 steps",
            footage,
            *command,
            seconds_of(adapt, video, self.new_path(), steps=50),
        )

    def dip(self):
        from whitener_edge.offline import DeepImagePrior

        row("DIP, seconds", "command", "MB", "in Python", "next frame of a stream", "BM3D")
        with DeepImagePrior() as prior:
            for size in (SIZES[0], (512, 512)):
                frames, picture, stream = self.clip(size), self.new_path(".png"), prior.stream()
                cv2.imwrite(str(picture), frames[0])
                row(
                    "{}x{}".format(*size), *cli("clean", picture, self.new_path(".png"), "--dip"),
                    seconds_of(stream, frames[0]), seconds_of(stream, frames[1]),
                    seconds_of(PEERS["BM3D"][0](14), frames[:1]),
                )  # fmt: skip

    def tradeoff(self):
        """Quality against speed on `pairs/clip`. Each peer gets the strength that scores best."""
        noisy, clean = (read(self.data / "pairs/clip" / name) for name in ("sensor", "clean"))
        points = {}

        for model in ("fast", "best"):
            with Denoiser(model) as denoise:
                for name, way in (("single frames", denoise), ("stream", denoise.stream())):
                    score = mean_psnr(list(map(way, noisy)), clean)
                    points[f"{model}, {name}"] = score, milliseconds_each(way, noisy)
        for name, (make, strengths) in PEERS.items():
            trial, part = (np.s_[:1], np.s_[2::4]) if name == "BM3D" else (np.s_[:], np.s_[:])
            denoise = max(
                map(make, strengths), key=lambda f: mean_psnr(f(noisy[trial]), clean[trial])
            )
            points[name] = (
                mean_psnr(denoise(noisy[part]), clean[part]),
                peer_milliseconds(denoise, noisy),
            )
        row("pairs/clip", "dB", "ms a frame")
        for name, (score, each) in points.items():
            row(name, f"{score:.2f}", each)
        if self.plot:
            plot(points, self.plot)


def plot(points, path):
    from matplotlib.figure import Figure

    axes = Figure((7, 4), layout="constrained").subplots()
    for name, (score, each) in points.items():
        axes.plot(each, score, "o", color="grey" if name in PEERS else "crimson")
        axes.annotate(name, (each, score), (6, -3), textcoords="offset points", fontsize=9)
    axes.set(xscale="log", xlabel="ms for a 320x256 frame, on two cores", ylabel="PSNR, dB")
    axes.margins(0.12)
    axes.grid(alpha=0.25)
    axes.figure.savefig(path, metadata={"Date": None})


def main():
    parts = ["start", "stream", "frames", "run", "files", "stages", "models", "dip", "tradeoff"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--plot", type=Path, help="where to draw quality against speed")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(given.data, Path(scratch), given.plot)
        for part in given.only:
            getattr(bench, part)()
            print()


if __name__ == "__main__":
    main()
