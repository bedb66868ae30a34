"""An operator for NVIDIA Holoscan applications. It needs the `holoscan` package."""

from whitener_edge.holoscan.operator import DenoiseOp

__all__ = ["DenoiseOp"]
