"""The Gymnasium environment over a Car."""
