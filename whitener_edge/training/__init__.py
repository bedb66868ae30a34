"""Training data, noise synthesis, losses and the training loop. Needs the `train` extra."""
