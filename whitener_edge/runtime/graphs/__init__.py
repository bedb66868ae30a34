"""ONNX graphs that wrap a model's core graph, so that it takes real frames."""
