"""What the camera alone tells of a car: its motion, its crashes, and being flipped or lifted."""
