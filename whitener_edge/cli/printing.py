"""What the commands print: progress and notes on stderr, and JSON on stdout."""

import json
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

_SECONDS_PER_LOG_LINE = 10
_SECONDS_FOR_SPEED = 600  # the time left follows the speed over this period


@contextmanager
def progress_line(bar: bool = True) -> Iterator[Callable[[float | None, str], None]]:
    """Give a function that shows a text and the share that is done.

    A terminal gets one line that is redrawn. A log gets a new line now and then.
    """
    console = Console(stderr=True)
    columns = (BarColumn(), TaskProgressColumn(), TimeRemainingColumn()) if bar else ()
    text_column = TextColumn("{task.description}", markup=False)
    logged_at = time.monotonic() - 0.8 * _SECONDS_PER_LOG_LINE
    with Progress(
        text_column, *columns, console=console, transient=True, disable=not console.is_terminal,
        refresh_per_second=4, speed_estimate_period=_SECONDS_FOR_SPEED,
    ) as progress:  # fmt: skip
        task = progress.add_task("", total=1)
        has_begun = False

        def show(share: float | None, text: str) -> None:
            nonlocal logged_at, has_begun
            if share is not None and not has_begun:
                # Work from before a resume must not count towards the speed estimate.
                progress.reset(task, completed=share)  # type: ignore[arg-type]
                has_begun = True
            progress.update(task, completed=share, description=text)
            if progress.disable and time.monotonic() - logged_at >= _SECONDS_PER_LOG_LINE:
                logged_at = time.monotonic()
                left = progress.tasks[0].time_remaining
                line = text if share is None else f"{share:.0%} {text}"
                note(f"{line}, {timedelta(seconds=left)} left" if left else line)

        yield show


def note(text: str) -> None:
    """Print to stderr, since stdout is for results."""
    print(text, file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))
