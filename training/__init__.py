"""Simulators, and the fits of the weights that ship with the package. Nothing here is needed to run it."""
