"""Counts and kernel sums for states of two or three values, by clusters of nearby pairs."""
