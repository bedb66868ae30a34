"""The recipes of the two scorers: `iqa` ranks frames, and `dip-stop` ranks the steps of a fit."""
