"""`whitener-edge doctor`."""

from dataclasses import asdict

from typer import Exit

from whitener_edge.cli import options
from whitener_edge.cli.printing import print_json
from whitener_edge.runtime.bundle import Bundle
from whitener_edge.runtime.runners.kinds import RUNNERS


def doctor(model: options.Model = "fast", as_json: options.Json = False) -> None:
    """Show what is installed, which backends and cameras work, and the fix for the rest."""
    from whitener_edge.sdk import diagnosis

    bundle = Bundle(model, *RUNNERS)
    backends = list(diagnosis.backends(bundle))
    sections = {"backends": [diagnosis.gpu(), *backends], "cameras": list(diagnosis.cameras())}
    if as_json:
        found = {title: list(map(asdict, findings)) for title, findings in sections.items()}
        print_json(diagnosis.acceptance_record(bundle) | found)
    else:
        print("installed")
        for name, version in diagnosis.installed().items():
            print(f"  {name:18}{version or '-'}")
        for title, findings in sections.items():
            print(title)
            for each in findings:
                print(f"  {'ok' if each.works else 'no':4}{each.name:25}{each.detail}")
    if not any(each.works for each in backends):
        raise Exit(1)
