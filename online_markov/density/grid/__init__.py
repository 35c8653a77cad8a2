"""States of one value: pairs counted on a tiled lattice, and smoothed when they are read."""
