"""A device's noise: measured from its noisy pictures alone, and drawn afresh."""
