"""The rc-car-rl command."""
