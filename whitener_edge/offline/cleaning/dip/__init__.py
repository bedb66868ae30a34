"""How `clean` uses DIP: which frames get a fit, and the fits themselves."""
