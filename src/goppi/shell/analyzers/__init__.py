"""Code for the programs whose effects rules cannot describe. Each function returns the output, if it is known."""
