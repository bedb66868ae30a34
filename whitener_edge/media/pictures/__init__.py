"""Still pictures: their pixels, and what their files say about them."""
