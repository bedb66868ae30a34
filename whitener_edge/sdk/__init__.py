"""What integrators call. Never imports torch."""
