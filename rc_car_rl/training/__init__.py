"""The run directory, ingestion, the train loop and checkpoints."""
