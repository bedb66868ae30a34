"""The `iqa` recipe, which trains the quality scorer."""
