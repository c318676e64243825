"""Collecting, evaluating, playing back, imitating, scoring and exporting drives."""
