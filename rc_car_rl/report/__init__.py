"""The HTML report, the evaluations that it shows, and the figures and video of a run."""
