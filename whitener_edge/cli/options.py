"""Options that mean the same in every command."""

from typing import Annotated

from typer import Option

Model = Annotated[str, Option(help="A shipped model's name, or a bundle's folder.")]
Backend = Annotated[str, Option(help="auto or onnxruntime.")]
Precision = Annotated[str, Option(help="auto, int8 or fp32.")]
Strength = Annotated[float, Option(help="From 0 (the input) to 1 (fully denoised).")]
BitDepth = Annotated[
    int | None, Option(help="Bits in use in 16-bit frames, 8 to 16. Inferred if not given.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an output that exists already.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
