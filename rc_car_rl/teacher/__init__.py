"""The teacher: a large frozen model that marks the free floor in a run's frames."""
