"""Generated pictures and camera noise, for training and for calibration. Never imports torch."""
