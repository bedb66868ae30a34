"""`whitener-edge export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from whitener_edge.calibration.gates.denoiser import MEAN_PSNR
from whitener_edge.cli import options
from whitener_edge.cli.gate import print_float_layers, print_gate
from whitener_edge.cli.printing import progress_line
from whitener_edge.frames.pixel_layouts import DEVICE_FORMATS


def export(
    model: Annotated[str, Argument(help="A shipped name, a bundle's folder or a checkpoint.")],
    out: Annotated[Path, Option(help="The bundle to write.")],
    precision: Annotated[
        str, Option(help="The lowest precision to write: int8, fp16 or fp32.")
    ] = "int8",
    calibration: Annotated[
        Path | None,
        Option(help="Footage from the device: a video, or a folder of pictures or videos."),
    ] = None,
    min_psnr: Annotated[
        float, Option(help="The mean PSNR against FP32 that the gate requires.")
    ] = MEAN_PSNR,
    engine: Annotated[
        bool, Option("--engine", help="Build this GPU's TensorRT engines too.")
    ] = False,
    standalone: Annotated[
        bool, Option("--standalone", help="Write ONNX files that run a stream with no Python too.")
    ] = False,
    size: Annotated[
        str | None,
        Option(metavar="WxH", help="The frame size. For engines, the default is the footage's."),
    ] = None,
    pixel_format: Annotated[
        str | None,
        Option(
            help=f"The frames' format: bgr, rgb, bgra, rgba, grey, {', '.join(DEVICE_FORMATS)}."
        ),
    ] = None,
    yuv: options.Yuv = "bt601",
    bit_depth: Annotated[int | None, Option(help="The frames' bit depth, if it is over 8.")] = None,
    black_level: Annotated[int | None, Option(help="The value of black in Bayer frames.")] = None,
    temporal: options.Temporal = "on",
    overwrite: options.Overwrite = False,
) -> None:
    """Write a model in FP32, FP16 and INT8, if each is close enough to FP32."""
    from whitener_edge.export import command as job

    sides = options.width_and_height(size) if size else None
    try:
        with progress_line() as show:
            manifest = job.export(
                model, out, precision=precision, calibration=calibration, min_psnr=min_psnr,
                engine=engine, standalone=standalone, size=sides, pixel_format=pixel_format,
                yuv=yuv, bit_depth=bit_depth, black_level=black_level,
                temporal=options.temporal_of(temporal), overwrite=overwrite, report=show,
            )  # fmt: skip
    except job.GateError as error:
        print_gate(error.rows)
        raise
    print_gate(manifest.gate)
    print_float_layers(manifest)
    written = ", ".join(dict.fromkeys(entry.precision for entry in manifest.graphs))
    print(f"wrote {out}: {written}" + (", and its engines" if engine else ""))
    if standalone:
        print(f"the standalone files and their contract are in {out / 'standalone'}")
