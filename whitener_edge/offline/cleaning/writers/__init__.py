"""Each kind of file that `clean` takes: how to read its frames, and how to write it back."""
