# N-step Q-learning: one step predicted, five seen, and the rest bootstrapped from the frame after.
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
  label_horizon: 5
  double: true
  target_first_update: 200
  target_every_updates: 100
