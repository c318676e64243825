"""What the rccar's board sends."""

import struct


def frame_bytes(mode=2, steer=0, motor=0, volts=8, wheels=0, forward=0, down=-9.8, bumper=100):
    numbers = mode, steer, motor, volts, 8.25, wheels, wheels, 0.8, 0, 0, 0.6
    return b"<" + struct.pack("<18f", *numbers, forward, 0, down, 0, 0, 0.5, bumper) + b">"
