"""Fits the detector's head on simulated feeds: `python -m training.detector`."""
