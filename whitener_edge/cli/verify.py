"""`whitener-edge verify`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from whitener_edge.cli import options
from whitener_edge.cli.printing import print_json, progress_line


def verify(
    footage: Annotated[
        Path, Argument(help="A video, a picture, a DICOM file or a folder, from one device.")
    ],
    model: Annotated[
        list[str] | None,
        Option(help="A shipped model's name or a bundle's folder, fast by default. Repeatable."),
    ] = None,
    backend: options.Backend = "auto",
    precision: options.Precision = "auto",
    pixel_format: options.DeviceFormat = None,
    report: Annotated[
        Path | None, Option(help="Write an HTML page with charts and the worst cases.")
    ] = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Measure what models erase and invent on your footage. Exits with 1 if one fails a limit."""
    from whitener_edge.media import quiet_parsers
    from whitener_edge.verify import verify as run_trials

    quiet_parsers()
    with progress_line() as show:
        verification = run_trials(
            footage, model or ["fast"], backend=backend, precision=precision, report=report,
            pixel_format=pixel_format, overwrite=overwrite, progress=show,
        )  # fmt: skip
    if as_json:
        print_json(verification.as_dict())
    else:
        for result in verification.results:
            print(f"{result.model}, {result.mode}: {'pass' if result.passed else 'FAIL'}")
            for check in result.checks:
                verdict = "pass" if check.passed else "FAIL"
                limit = f"{'at least' if check.is_minimum else 'at most'} {check.limit:g}"
                print(f"  {verdict}  {check.name:36}{check.value:7.1f} {check.unit:15}{limit}")
    if not verification.passed:
        raise Exit(1)
