"""`whitener-edge export`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from whitener_edge.calibration.gate import MEAN_PSNR
from whitener_edge.cli import options
from whitener_edge.cli.progress import progress_line
from whitener_edge.runtime.manifest import GateRow


def export(
    model: Annotated[str, Argument(help="A shipped name, a bundle's folder or a checkpoint.")],
    out: Annotated[Path, Option(help="The bundle to write.")],
    precision: Annotated[
        str, Option(help="int8, fp16 or fp32: the lowest to write. The more exact ones come too.")
    ] = "int8",
    calibration: Annotated[
        Path | None,
        Option(help="Footage from the device: a video, or a folder of pictures or videos."),
    ] = None,
    min_psnr: Annotated[
        float, Option(help="The mean PSNR against FP32 that the gate asks for.")
    ] = MEAN_PSNR,
    engine: Annotated[
        bool, Option("--engine", help="Build this GPU's TensorRT engines too.")
    ] = False,
    size: Annotated[
        str | None, Option(metavar="WxH", help="The engines' frame size, if not the footage's.")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a model in FP32, FP16 and INT8, if each shows the picture that FP32 shows."""
    from whitener_edge.export import job

    engine_size = options.width_and_height(size) if size else None
    try:
        with progress_line() as show:
            manifest = job.export(
                model, out, precision=precision, calibration=calibration, min_psnr=min_psnr,
                engine=engine, size=engine_size, overwrite=overwrite, report=show,
            )  # fmt: skip
    except job.GateError as error:
        _print_gate(error.rows)
        raise
    _print_gate(manifest.gate)
    floats = manifest.calibration.get("layers_in_float")
    for graph, layers in floats.items() if isinstance(floats, dict) else ():
        if isinstance(layers, list) and layers:
            print(f"{graph} passes with these layers in float: {', '.join(map(str, layers))}")
    written = ", ".join(dict.fromkeys(entry.precision for entry in manifest.graphs))
    print(f"wrote {out}: {written}" + (", and its engines" if engine else ""))


def _print_gate(rows: Sequence[GateRow]) -> None:
    if not rows:
        return
    graphs = dict.fromkeys(row.graph for row in rows)
    print(f"{'against FP32':28}{'limit':>8}" + "".join(f"{graph:>16}" for graph in graphs))
    for check in dict.fromkeys(row.check for row in rows):
        line = [row for row in rows if row.check == check]
        limit = f"{'>=' if line[0].unit == 'dB' else '<='} {line[0].limit:g}"
        cells = (f"{'' if row.passed else 'FAILS '}{row.value:.2f}" for row in line)
        print(
            f"{f'{check} ({line[0].unit})':28}{limit:>8}" + "".join(f"{cell:>16}" for cell in cells)
        )
