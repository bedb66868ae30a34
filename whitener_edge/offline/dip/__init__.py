"""Deep Image Prior: fitting a network to one picture. Only `problems` and `fitting` need torch."""
