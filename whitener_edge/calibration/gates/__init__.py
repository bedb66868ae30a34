"""Gates compare an FP16 or INT8 graph with FP32. Each kind of model has its own."""
