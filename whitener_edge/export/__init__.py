"""From a trained network to a bundle. Torch is imported only for a checkpoint or a module."""

from whitener_edge.export.command import GateError, export

__all__ = ["GateError", "export"]
