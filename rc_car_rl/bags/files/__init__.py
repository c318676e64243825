"""The three kinds of bag file, read front to back.

The libraries' readers start from an index or from metadata, which a power cut leaves unwritten,
and they set no limits on sizes.
"""
