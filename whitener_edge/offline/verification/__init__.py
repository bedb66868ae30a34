"""`verify`: what a model erases and what it invents, measured on a user's own footage."""
