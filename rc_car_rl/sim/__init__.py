"""The simulator protocol, the ray caster that implements it, and the cars that stand on it."""
