# The collision predictor, which is the default: twelve steps predicted, and nothing bootstrapped.
model:
  horizon: 12
  terminal_value: false
  discount: 1.0
  horizon_weighting: mean
