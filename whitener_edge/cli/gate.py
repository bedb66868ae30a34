"""The gate's results, as a table."""

from collections.abc import Sequence

from whitener_edge.runtime.manifest import HIGHER_IS_BETTER, GateRow, Manifest


def print_float_layers(manifest: Manifest) -> None:
    floats = manifest.calibration.get("layers_in_float")
    for graph, layers in floats.items() if isinstance(floats, dict) else ():
        if isinstance(layers, list) and layers:
            print(f"{graph} passes with these layers in float: {', '.join(map(str, layers))}")


def print_gate(rows: Sequence[GateRow]) -> None:
    if not rows:
        return
    graphs = dict.fromkeys(row.graph for row in rows)
    print(f"{'against FP32':28}{'limit':>8}" + "".join(f"{graph:>16}" for graph in graphs))
    for check in dict.fromkeys(row.check for row in rows):
        line = [row for row in rows if row.check == check]
        limit = f"{'>=' if line[0].unit in HIGHER_IS_BETTER else '<='} {line[0].limit:g}"
        digits = 4 if line[0].unit == "rho" else 2
        cells = (f"{'' if row.passed else 'FAILS '}{row.value:.{digits}f}" for row in line)
        print(
            f"{f'{check} ({line[0].unit})':28}{limit:>8}" + "".join(f"{cell:>16}" for cell in cells)
        )
