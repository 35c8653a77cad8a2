"""Forecasts of later steps, each made directly from the feed's archive, with no feeding back of samples.

situation       what is read out of the forecaster
series          the archive and its seasonal profiles, as arrays
regression      a median regression for each horizon
autoregression  a long autoregression of the moves
analogues       earlier moments that resemble the present
experts         quantile forecasts built from those
inputs          what the combiner is told about each step
combiner        a small fitted network that weighs the experts
support         keeps the result to values that the feed takes
"""
