"""Other tools' recordings, aligned to the control rate and cut into bags of our own."""
