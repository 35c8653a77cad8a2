"""The one-step predictor that the forecaster and the detector share. `engine` runs it.

context   what a prediction is conditioned on: `history`, `clock`, and the recent errors
scales    running measures of the feed's level and spread
season    the period, and the phase in it
curve     smooth mean curves, by level and by phase
views     the transforms under which transition densities are estimated
tables    their binned counts, and the weights that mix them
calendar  the last three weeks, by half hours of the local clock
settings  checks on periods and on loaded state
"""
