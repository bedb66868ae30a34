"""Live video: source -> loop -> sinks. The loop is handed a callable, and knows no model."""
