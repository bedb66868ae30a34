"""Live video: source -> loop -> sinks. The loop calls a function, and knows nothing of models."""
