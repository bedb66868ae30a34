"""From an FP32 graph and example frames to INT8 graphs. Never imports torch."""
