"""A PCA9685's registers, over Linux's I²C device. It loads no config, so a watchdog stays small."""

import errno
import time
from pathlib import Path
from typing import NamedTuple

from smbus2 import SMBus

_MODE1, _MODE2, _LED0, _ALL_LED_OFF_H, _PRE_SCALE = 0x00, 0x01, 0x06, 0xFD, 0xFE
_RESTART, _AUTO_INCREMENT, _SLEEP, _ALL_CALL = 0x80, 0x20, 0x10, 0x01
_MODE2_RESERVED, _TOTEM_POLE, _FULL_OFF = 0xE0, 0x04, 0x10
_RUNNING = _AUTO_INCREMENT | _ALL_CALL
_LEAST_PRESCALE = 3
_LONGEST_PERIOD_S, _OSCILLATOR_START_S = 0.045, 0.001


class Pca9685(NamedTuple):
    """Each method opens the bus afresh, so that one that was away works again. Any may OSError."""

    bus: int
    address: int
    prescale: int

    def __str__(self) -> str:
        return f"{self.address:#x} on /dev/i2c-{self.bus}"

    def is_this_chip(self) -> bool:
        """Return whether the device could be a PCA9685, which has no register that names it."""
        with SMBus(self.bus) as bus:
            mode2, prescale = (bus.read_byte_data(self.address, r) for r in (_MODE2, _PRE_SCALE))
        return not mode2 & _MODE2_RESERVED and prescale >= _LEAST_PRESCALE

    def is_running(self) -> bool:
        """Return whether it is as ``start`` left it. After a loss of power it is asleep."""
        with SMBus(self.bus) as bus:
            mode1, mode2, prescale = (
                bus.read_byte_data(self.address, r) for r in (_MODE1, _MODE2, _PRE_SCALE)
            )
        return (mode1 & ~_RESTART, mode2, prescale) == (_RUNNING, _TOTEM_POLE, self.prescale)

    def start(self) -> None:
        """Set the frequency and wake the chip, with every output off until it is written."""
        with SMBus(self.bus) as bus:
            bus.write_byte_data(self.address, _ALL_LED_OFF_H, _FULL_OFF)
            # Sleep would cut a pulse short, and to an ESC a short pulse is reverse.
            time.sleep(_LONGEST_PERIOD_S)
            bus.write_byte_data(self.address, _MODE1, _RUNNING | _SLEEP)
            bus.write_byte_data(self.address, _PRE_SCALE, self.prescale)
            bus.write_byte_data(self.address, _MODE2, _TOTEM_POLE)
            bus.write_byte_data(self.address, _MODE1, _RUNNING)
            time.sleep(_OSCILLATOR_START_S)

    def write(self, ticks: dict[int, int]) -> None:
        """Set each channel's pulse. Its four registers go in one transfer, and change together."""
        with SMBus(self.bus) as bus:
            for channel, count in ticks.items():
                registers = [0, 0, count & 0xFF, count >> 8]
                bus.write_i2c_block_data(self.address, _LED0 + 4 * channel, registers)

    def explain(self, error: OSError) -> str:
        """Return what the error means for someone who is setting up a car."""
        device = f"/dev/i2c-{self.bus}"
        buses = ", ".join(sorted(path.name for path in Path("/dev").glob("i2c-*"))) or "none"
        if error.errno == errno.ENOENT:
            return (
                f"there is no {device} (this computer's I²C buses: {buses}). Turn I²C on, as with "
                "raspi-config, or set the profile's pwm.bus"
            )
        if error.errno in (errno.EACCES, errno.EPERM):
            return (
                f"you may not open {device}. Join the group that `ls -l {device}` shows, as with "
                "`sudo usermod -aG i2c $USER`, and log in again"
            )
        if error.errno == errno.EBUSY:
            return (
                f"a kernel driver has {self}, so that is probably another chip. Set the "
                f"profile's pwm.bus (this computer's I²C buses: {buses}) or pwm.address"
            )
        return (
            f"no PCA9685 answers at {self} ({error.strerror}). Check its wires and its power, and "
            f"the profile's pwm.bus and pwm.address against `i2cdetect -y -r {self.bus}`"
        )
