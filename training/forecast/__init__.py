"""Fits the combiner of the forecaster's later steps, on simulated feeds alone."""
