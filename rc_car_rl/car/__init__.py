"""The car's messages, their decoding into steps, crash detectors and the gate's logic."""
