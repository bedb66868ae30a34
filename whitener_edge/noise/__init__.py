"""Measuring a device's noise from its noisy pictures alone, and generating new noise like it."""
