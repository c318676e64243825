"""The HTML report: what it finds in a run, its figures and its page."""
