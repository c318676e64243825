"""Worlds, dynamics, the camera and the simulated car."""
