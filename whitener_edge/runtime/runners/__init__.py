"""One runner for each kind of model, and the choice of a backend for it."""
