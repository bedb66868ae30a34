"""The page of `verify --report`: one HTML file that needs no other."""

from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from whitener_edge.errors import writing
from whitener_edge.offline.pages import rendered
from whitener_edge.offline.verification import limits
from whitener_edge.offline.verification.painting import DEPTHS
from whitener_edge.offline.verification.real_frames import FALSE_ALARMS
from whitener_edge.offline.verification.results import Verification
from whitener_edge.staging import staged


def write_report(
    page: Path, title: str, verification: Verification, sources: Sequence[Path], overwrite: bool
) -> None:
    text = rendered(
        __package__,
        title=title,
        verification=verification,
        version=metadata.version("whitener-edge"),
        depths=DEPTHS,
        false_alarms=FALSE_ALARMS,
        limits=limits,
    )
    with writing(page), staged(page, overwrite, sources) as file:
        file.write_text(text, "utf-8", errors="replace")
