version: 1
max_rollout_steps: 12
sampler:
  random_steps: 3
  epsilon: [[0, 0.5]]
