"""Drivers, the planner, tasks and exploration. Nothing here imports torch."""
