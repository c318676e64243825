"""The rollout function, and sampling and evaluation on top of it."""
