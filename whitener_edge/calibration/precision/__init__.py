"""Making the FP16 and INT8 graphs from an FP32 core graph."""
