"""How `clean` uses DIP: which frames get a fit, in what order, and their charts."""
