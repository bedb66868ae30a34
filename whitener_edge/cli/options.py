"""Options that mean the same in every command."""

import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option
from typer.core import TyperCommand

from whitener_edge.errors import ArgumentError
from whitener_edge.frames.blend import Region
from whitener_edge.frames.checks import check_size
from whitener_edge.frames.pixel_layouts import DEVICE_FORMATS, YUV_CODINGS
from whitener_edge.runtime.backends import BACKEND_NAMES

Input = Annotated[
    Path,
    Argument(metavar="INPUT", help="A video, a picture, a DICOM file, or a folder of any of them."),
]
Model = Annotated[str, Option(help="A shipped model's name, or a bundle's folder.")]
Backend = Annotated[str, Option(help=f"One of: {', '.join(BACKEND_NAMES)}.")]
Precision = Annotated[str, Option(help="auto, int8, fp16 or fp32.")]
Strength = Annotated[float, Option(help="From 0 (the input) to 1 (fully denoised).")]
ChromaStrength = Annotated[
    float | None,
    Option(help="The strength for colour noise alone. It follows --strength by default."),
]
TemporalStrength = Annotated[
    float, Option(help="How much of the gain from earlier frames is used. 0 is single frames.")
]
RegionText = Annotated[
    str | None,
    Option(
        metavar="X,Y,W,H",
        help="Denoise only this part. Pixels outside it stay exactly as they are.",
    ),
]
DeviceFormat = Annotated[
    str | None, Option(help=f"Give the model frames in one of: {', '.join(DEVICE_FORMATS)}.")
]
Yuv = Annotated[str, Option(help=f"For a YUV format, one of: {', '.join(YUV_CODINGS)}.")]
Temporal = Annotated[
    str, Option(help="Use earlier frames: on, off, or the name or folder of a temporal model.")
]
BitDepth = Annotated[
    int | None, Option(help="Bits in use in 16-bit frames, 8 to 16. Inferred if not given.")
]
Minutes = Annotated[float, Option(help="Training time, including the time before a resume.")]
Steps = Annotated[
    int | None, Option(help="Stop after this many steps. This makes a run repeatable.")
]
Seed = Annotated[int, Option(min=0, help="Seeds the weights and the examples.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an output that exists already.")]
Table = Annotated[
    Path | None, Option(metavar="FILE.csv", help="Write a table with a row for each frame.")
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


class Command(TyperCommand):
    """Rejects a repeated option. Typer would keep the last value and ignore the others."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            if count > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                raise ArgumentError(f"{option.opts[0]} is given {count} times; it takes one value")
        return super().parse_args(ctx, args)


def temporal_of(option: str) -> bool | str:
    return {"on": True, "off": False}.get(option, option)


def region_of(option: str | None) -> Region | None:
    if option is not None and not re.fullmatch(r"(\s*-?\d+\s*,){3}\s*-?\d+\s*", option):
        raise ArgumentError(
            f"--region is {option!r}; write x, y, width and height like 160,0,960,720"
        )
    return None if option is None else Region.checked(list(map(int, option.split(","))))


def width_and_height(size: str) -> tuple[int, int]:
    if not (sides := re.fullmatch(r"(\d+)x(\d+)", size.lower())):
        raise ArgumentError(f"--size is {size!r}; write it like 1280x720")
    width, height = map(int, sides.groups())
    check_size(height, width)
    return width, height
