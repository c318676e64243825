"""The run directory: its catalog, edits, policies, uploads and metrics."""
