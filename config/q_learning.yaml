# Double Q-learning: one step predicted, and the rest bootstrapped from the next frame.
model:
  horizon: 1
  terminal_value: true
  discount: 0.9
  horizon_weighting: final
planner:
  method: lattice
  candidates: 9
  steer_cost: 0.02
trainer:
  label_horizon: 1
  double: true
  target_first_update: 200
  target_every_updates: 100
