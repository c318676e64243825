"""`setup`: from a running car to its config."""
