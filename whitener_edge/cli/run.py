"""`whitener-edge run`."""

import json
import sys
import time
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from whitener_edge.cli import options
from whitener_edge.cli.progress import progress_line
from whitener_edge.errors import ArgumentError
from whitener_edge.runtime.live.stats import Stats
from whitener_edge.sdk.denoiser import Denoiser
from whitener_edge.sdk.pipeline import Pipeline
from whitener_edge.staging import refuse_same_file, refuse_to_replace

if TYPE_CHECKING:
    from whitener_edge.runtime.live.preview import Preview

_SECONDS_PER_STATUS = 1.0


def run(
    source: Annotated[
        str | None, Argument(help="A video file; with --camera, a number or /dev/videoN.")
    ] = None,
    camera: Annotated[bool, Option("--camera", help="Use a camera: number 0, or SOURCE.")] = False,
    demo: Annotated[bool, Option("--demo", help="Use a generated, noisy tissue phantom.")] = False,
    output: Annotated[
        list[str] | None,
        Option(
            help="A .mkv, .mp4 or .mov file, or null. Repeatable. Without it, the picture is shown."
        ),
    ] = None,
    frames: Annotated[int | None, Option(min=1, help="End after this many frames in.")] = None,
    stats: Annotated[
        Path | None, Option(help="Write frame counts and latency here as JSON.")
    ] = None,
    port: Annotated[int, Option(min=0, max=65535, help="The page's port. 0 takes a free one.")] = 0,
    model: options.Model = "fast",
    backend: options.Backend = "auto",
    precision: options.Precision = "auto",
    strength: options.Strength = 1.0,
    bit_depth: options.BitDepth = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Denoise live video. Ctrl-C ends it."""
    from whitener_edge.runtime.live.preview import Preview

    chosen = _chosen_source(source, camera, demo)
    if stats:
        _check_stats_file(stats, [str(chosen), *(output or ())], overwrite)
    with ExitStack() as stack:
        denoiser = stack.enter_context(
            Denoiser(model, backend, precision, strength, bit_depth=bit_depth)
        )
        preview = Preview(compare=demo)
        live = Pipeline(chosen, denoiser, output or [preview], frames=frames, overwrite=overwrite)
        # Runs after the pipeline has closed, and also if it failed.
        stack.callback(lambda: _summarise(live.stats, denoiser, stats))
        stack.enter_context(live)
        refresh = None if output else stack.enter_context(_shown(preview, port))
        with suppress(KeyboardInterrupt):
            _watch(live, refresh)


def _chosen_source(source: str | None, camera: bool, demo: bool) -> int | str:
    from whitener_edge.runtime.live.sources import DEMO

    if demo == (camera or source is not None):
        raise ArgumentError("give one source: a video file, --camera or --demo")
    if source is None:
        return 0 if camera else DEMO
    return int(source) if camera and source.isdecimal() else source


def _check_stats_file(stats: Path, videos: list[str], overwrite: bool) -> None:
    for video in videos:
        refuse_same_file(Path(video), stats)
    if stats.is_file() and stats.suffix != ".json" and not overwrite:
        refuse_to_replace(stats)
    if stats.is_dir() or not stats.parent.is_dir():
        raise ArgumentError(f"cannot write --stats to {stats}: give a file in a folder that exists")


@contextmanager
def _shown(preview: "Preview", port: int) -> Iterator[Callable[[], bool] | None]:
    """Show the picture. A window needs the function that this gives called often."""
    from whitener_edge.runtime.live.window import Window, has_desktop

    if window := Window.open(preview):
        with closing(window):
            yield window.refresh
        return
    from whitener_edge.runtime.live.page import Page

    with closing(Page(preview, port)) as page:
        print(f"watch at {page.url} (Ctrl-C ends)", file=sys.stderr, flush=True)
        if has_desktop():
            Thread(target=webbrowser.open, args=(page.url,), daemon=True).start()
        yield None


def _watch(live: Pipeline, refresh: Callable[[], bool] | None) -> None:
    shown_at, frames_then = time.monotonic(), 0
    with progress_line(bar=False) as show:
        while not live.wait(0 if refresh else 0.1):
            if refresh and not refresh():
                return
            if (seconds := time.monotonic() - shown_at) >= _SECONDS_PER_STATUS:
                now = live.stats
                show(None, _status(now, fps=(now.frames_out - frames_then) / seconds))
                shown_at, frames_then = shown_at + seconds, now.frames_out


def _status(stats: Stats, fps: float) -> str:
    latency = stats.latency_ms
    parts = [
        f"{fps:.1f} fps",
        f"latency {latency.p50:.0f} ms (p99 {latency.p99:.0f})",
        f"{stats.dropped} dropped",
    ]
    if stats.passed_through:
        parts.append(f"{stats.passed_through} NOT DENOISED")
    if stats.missed_by_outputs:
        parts.append(f"{stats.missed_by_outputs} missed by a slow output")
    return ", ".join(parts)


def _summarise(stats: Stats, denoiser: Denoiser, file: Path | None) -> None:
    if file:
        file.write_text(json.dumps(asdict(stats) | asdict(denoiser.info), indent=2) + "\n")
    if stats.frames_out:
        print(f"{stats.frames_out} frames with {denoiser.info}: {_status(stats, stats.fps)}")
