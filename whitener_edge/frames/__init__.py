"""What a frame is, and what is worked out from one: its range, fields, blocks and grey areas."""
