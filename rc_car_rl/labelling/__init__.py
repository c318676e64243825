"""From outlined frames to a segmenter, and from its masks to cues."""
