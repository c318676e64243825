"""The car's topics, their decoding into steps, and the gate's logic."""
