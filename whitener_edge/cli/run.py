"""`whitener-edge run`."""

import html
import json
import os
import signal
import sys
import webbrowser
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from tempfile import NamedTemporaryFile
from threading import Event, Thread
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from whitener_edge.cli import options
from whitener_edge.cli.printing import note, progress_line
from whitener_edge.errors import ArgumentError
from whitener_edge.runtime.live.stats import Stats
from whitener_edge.sdk.denoiser import Denoiser
from whitener_edge.sdk.pipeline import Pipeline, files_among
from whitener_edge.staging import (
    claimed,
    is_device_or_pipe,
    refuse_same_file,
    refuse_to_replace,
    staged,
)

if TYPE_CHECKING:
    from whitener_edge.runtime.live.sinks import Output
    from whitener_edge.runtime.live.sources import Input

_SECONDS_PER_STATUS = 1.0
_LOOPBACK = "127.0.0.1"


def _option(panel: str, text: str, *names: str, **more: Any) -> Any:
    return Option(*names, help=text, rich_help_panel=panel, **more)


def run(
    source: Annotated[
        str | None,
        Argument(
            envvar="WHITENER_EDGE_SOURCE",
            help="A video file, rtsp://..., csi://N or gst://PIPELINE; "
            "with --camera, a number or /dev/videoN.",
        ),
    ] = None,
    camera: Annotated[
        bool, _option("Source", "Use SOURCE, or the first camera that captures.", "--camera")
    ] = False,
    demo: Annotated[
        bool, _option("Source", "Use a generated, noisy tissue phantom.", "--demo")
    ] = False,
    size: Annotated[str | None, _option("Source", "Ask the camera for WIDTHxHEIGHT.")] = None,
    fps: Annotated[float | None, _option("Source", "Ask the camera for this rate.")] = None,
    pixel_format: Annotated[
        str | None, _option("Source", "Ask the camera for yuyv, mjpeg, nv12 or grey.")
    ] = None,
    frames: Annotated[int | None, _option("Source", "End after this many frames.", min=1)] = None,
    loop: Annotated[
        bool, _option("Source", "Play a video file again and again.", "--loop")
    ] = False,
    reconnect: Annotated[bool, _option("Source", "Wait for a lost source to return.")] = True,
    no_signal_ms: Annotated[
        float | None, _option("Source", "Show NO SIGNAL after this long without a frame.")
    ] = None,
    output: Annotated[
        list[str] | None,
        _option(
            "Outputs",
            "A .mkv, .mp4 or .mov file, rtsp://..., gst://PIPELINE, /dev/videoN, window, page or "
            "null. Repeatable. Without it, the picture is shown.",
            envvar="WHITENER_EDGE_OUTPUT",
        ),
    ] = None,
    overwrite: options.Overwrite = False,
    stats: Annotated[Path | None, _option("Outputs", "Write counts and latency as JSON.")] = None,
    host: Annotated[
        str, _option("Outputs", "The page's address. Any but loopback needs a token.")
    ] = _LOOPBACK,
    port: Annotated[
        int, _option("Outputs", "The page's port. 0 takes a free one.", min=0, max=65535)
    ] = 0,
    token: Annotated[
        str | None,
        _option("Outputs", "What viewers of the page must give.", envvar="WHITENER_EDGE_TOKEN"),
    ] = None,
    model: options.Model = "fast",
    backend: options.Backend = "auto",
    precision: options.Precision = "auto",
    strength: options.Strength = 1.0,
    temporal: options.Temporal = "on",
    chroma_strength: options.ChromaStrength = None,
    temporal_strength: options.TemporalStrength = 1.0,
    region: options.RegionText = None,
    bit_depth: options.BitDepth = None,
    deadline_ms: Annotated[
        float | None, Option(help="Send the raw frame if denoising takes longer than this.")
    ] = None,
) -> None:
    """Denoise live video. Ctrl-C ends it."""
    mode = (options.width_and_height(size) if size else None, fps, pixel_format)
    chosen = _chosen_source(source, camera, demo, mode)
    merging, part = options.temporal_of(temporal), options.region_of(region)
    if stats:
        _check_stats_file(stats, files_among(chosen, *(output or ())), overwrite)
    outputs, url = _chosen_outputs(output or [], host, port, token, demo)
    with ExitStack() as stack:
        if stats:
            stack.enter_context(claimed(stats))
        denoiser = stack.enter_context(
            Denoiser(
                model, backend, precision, strength, bit_depth=bit_depth, temporal=merging,
                chroma_strength=chroma_strength, temporal_strength=temporal_strength, region=part,
            )
        )  # fmt: skip
        live = Pipeline(
            chosen, denoiser, outputs, frames=frames, overwrite=overwrite, reconnect=reconnect,
            loop=loop, deadline_ms=deadline_ms, no_signal_ms=no_signal_ms,
        )  # fmt: skip
        _stop_on_signals(live)
        # Runs after the pipeline has closed, and also if it failed.
        stack.callback(lambda: _summarise(live.stats, denoiser))
        if stats:
            stack.callback(
                lambda: _write_stats(live.stats, denoiser, stats, overwrite, files_among(chosen))
            )
        stack.enter_context(live)
        if url:
            note(f"watch at {url} (Ctrl-C ends)")
        if url and not (output or token):
            stack.enter_context(_in_browser(url))
        with _status_line(live):
            live.wait()


def _chosen_source(
    source: str | None, camera: bool, demo: bool, mode: tuple[Any, Any, Any]
) -> "Input":
    from whitener_edge.runtime.live.sources import DEMO
    from whitener_edge.runtime.live.sources.base import Camera

    if demo == (camera or source is not None):
        raise ArgumentError("give one source: a video file, an address, --camera or --demo")
    device = DEMO if demo else int(source) if source and camera and source.isdecimal() else source
    return device if device is not None and mode == (None,) * 3 else Camera(device, *mode)


def _chosen_outputs(
    names: list[str], host: str, port: int, token: str | None, demo: bool
) -> tuple[list["Output"], str | None]:
    """Return the outputs, and the page's address if there is a page."""
    from whitener_edge.runtime.live.sinks.window import Window, can_open_window

    names = names or ["window" if host == _LOOPBACK and can_open_window() else "page"]
    outputs: list[Output] = [Window(0.5 * demo) if name == "window" else name for name in names]
    if "page" not in names:
        if host != _LOOPBACK:
            raise ArgumentError("--host is for the page; add --output page")
        return outputs, None
    from whitener_edge.runtime.live.sinks.page.server import Page

    page = Page(host, port, token, split=0.5)
    return [page, *(each for each in outputs if each != "page")], page.url


def _check_stats_file(stats: Path, videos: list[Path], overwrite: bool) -> None:
    for video in videos:
        refuse_same_file(video, stats)
    if stats.is_file() and not overwrite:
        refuse_to_replace(stats)
    if stats.is_dir() or not stats.parent.is_dir():
        raise ArgumentError(f"cannot write --stats to {stats}: give a file in a folder that exists")


def _stop_on_signals(live: Pipeline) -> None:
    """Stop without an exception, so that a second Ctrl-C cannot interrupt the closing of a file."""
    numbers = [signal.SIGINT, signal.SIGTERM]
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)  # a closed terminal, unless under nohup

    def stop(*_: object) -> None:
        live.stop()
        for number in numbers:
            signal.signal(number, signal.SIG_IGN)

    for number in numbers:
        signal.signal(number, stop)


@contextmanager
def _in_browser(url: str) -> Iterator[None]:
    """Open the page through a private file. Other users could read a token on a command line."""
    from whitener_edge.runtime.live.sinks.window import has_desktop

    if not (has_desktop() and os.access(Path.home(), os.W_OK)):
        yield
        return
    # A browser in a sandbox, such as Ubuntu's, can read neither /tmp nor a hidden folder.
    with NamedTemporaryFile(
        "w", prefix="whitener-edge-", suffix=".html", dir=Path.home(), delete_on_close=False
    ) as link:
        link.write(f'<meta http-equiv="refresh" content="0; url={html.escape(url)}">')
        link.close()
        Thread(target=webbrowser.open, args=(Path(link.name).as_uri(),), daemon=True).start()
        yield


@contextmanager
def _status_line(live: Pipeline) -> Iterator[None]:
    """Update the status line on a thread, since a window needs the main thread."""
    done = Event()

    def keep_showing() -> None:
        with progress_line(bar=False) as show:
            while not done.wait(_SECONDS_PER_STATUS):
                now = live.stats
                line = _status(now, now.recent_fps, now.recent_latency_ms)
                show(None, f"NO SIGNAL; {line}" if now.status == "no_signal" else line)

    thread = Thread(target=keep_showing, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _status(stats: Stats, fps: float, latency_ms: float) -> str:
    parts = [
        f"{fps:.1f} fps",
        f"latency {latency_ms:.0f} ms (p99 {stats.latency_ms.p99:.0f})",
        f"{stats.dropped} dropped",
    ]
    if stats.passed_through:
        parts.append(f"{stats.passed_through} NOT DENOISED")
    parts += [f"{each.missed} missing from {each.name}" for each in stats.outputs if each.missed]
    return ", ".join(parts)


def _write_stats(
    stats: Stats, denoiser: Denoiser, file: Path, overwrite: bool, sources: list[Path]
) -> None:
    text = json.dumps(asdict(stats) | asdict(denoiser.info), indent=2) + "\n"
    if is_device_or_pipe(file):  # such as /dev/stdout
        file.write_text(text)
        return
    with staged(file, overwrite, [each for each in sources if each.is_file()]) as partial:
        partial.write_text(text)


def _summarise(stats: Stats, denoiser: Denoiser) -> None:
    if stats.frames_out:
        status = _status(stats, stats.fps, stats.latency_ms.p50)
        print(f"{stats.frames_out} frames with {denoiser.info}: {status}\nfrom {stats.source}")
