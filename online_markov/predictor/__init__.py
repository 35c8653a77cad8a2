"""The one-step predictor that the forecaster and the detector share."""
