"""Alarms: evidence from the forecast, ranked against its own history, pooled, then calibrated."""
