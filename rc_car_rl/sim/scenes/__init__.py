"""Pictures of random rooms through random cameras, each with the truth about its floor.

No room here is a benchmark's world, and no pattern is one of their textures.
"""
