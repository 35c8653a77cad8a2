"""Binning on a grid: the arithmetic that every estimator shares."""
