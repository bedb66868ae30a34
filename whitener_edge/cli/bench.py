"""`whitener-edge bench`."""

from dataclasses import asdict
from typing import Annotated

from typer import Option

from whitener_edge.cli import options
from whitener_edge.cli.printing import print_json
from whitener_edge.phantom import Phantom
from whitener_edge.runtime.bundle import Bundle
from whitener_edge.sdk.denoiser import Denoiser


def bench(
    size: Annotated[str, Option(metavar="WxH", help="The frame size.")] = "1280x720",
    frames: Annotated[int, Option(min=1, help="How many calls to time.")] = 50,
    peer: Annotated[bool, Option(help="Time OpenCV's non-local means too.")] = True,
    model: options.Model = "fast",
    backend: options.Backend = "auto",
    precision: options.Precision = "auto",
    strength: options.Strength = 1.0,
    temporal: options.Temporal = "on",
    pixel_format: options.DeviceFormat = None,
    as_json: options.Json = False,
) -> None:
    """Time a stream on this machine, from a uint8 colour frame to a uint8 colour frame."""
    from whitener_edge.offline.bench import time_denoiser
    from whitener_edge.sdk.diagnosis import acceptance_record

    width, height = options.width_and_height(size)
    clip = list(map(Phantom(height, width).noisy, range(3)))
    with Denoiser(
        model,
        backend,
        precision,
        strength,
        temporal=options.temporal_of(temporal),
        pixel_format=pixel_format,
    ) as denoiser:
        timing = time_denoiser(denoiser, clip, frames, peer)
    if as_json:
        checks = denoiser._self_checks
        record = acceptance_record(*(Bundle(each.model) for each in checks))
        record |= {"self_checks": list(map(asdict, checks)), "pixel_format": pixel_format or "bgr"}
        print_json(asdict(denoiser.info) | asdict(timing) | record)
        return
    print(f"{denoiser.info} at {width}x{height}")
    print(
        f"stream         {timing.p50_ms:8.2f} ms  (p99 {timing.p99_ms:.2f}, {timing.fps:.1f} fps)"
    )
    print(f"single frames  {timing.single_ms:8.2f} ms")
    if peer:
        print(
            f"OpenCV NLM     {timing.opencv_nlm_ms:8.2f} ms  ({timing.speedup:.1f} times as long)"
        )
