"""The `whitenner` recipe, which trains on noisy pictures alone."""
