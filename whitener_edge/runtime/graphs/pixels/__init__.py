"""Graph operations between a frame, as it is stored, and the picture that a model sees."""
