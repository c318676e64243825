"""A car profile from a recorded drive, with the evidence for each key."""
