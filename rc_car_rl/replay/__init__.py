"""The episode cache, the split and the pools."""
