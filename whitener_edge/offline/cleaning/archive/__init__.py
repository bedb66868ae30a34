"""Cleaning many studies: what is done already, the units of work, and who does them."""
