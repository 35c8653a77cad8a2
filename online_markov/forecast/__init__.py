"""The forecast of the next reading: one grid estimator over several views of the past, mixed online."""
