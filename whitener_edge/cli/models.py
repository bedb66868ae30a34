"""`whitener-edge models`."""

from whitener_edge.runtime.bundle import Bundle, shipped_names


def models() -> None:
    """List the shipped models."""
    for bundle in map(Bundle, shipped_names()):
        precisions = ", ".join(sorted({entry.precision for entry in bundle.manifest.graphs}))
        print(f"{bundle.name}  {bundle.manifest.kind}  {precisions or 'torch'}  {bundle.folder}")
