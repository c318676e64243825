"""The rules by which commands become a servo's and an ESC's pulses. Silence means neutral."""

import logging
import math
from contextlib import suppress

from rc_car_rl.car.pca9685 import Pca9685
from rc_car_rl.car.second_pulse import SecondPulse
from rc_car_rl.core.config.profile import Profile
from rc_car_rl.core.config.pwm import PwmBoard
from rc_car_rl.core.errors import RcCarError

log = logging.getLogger(__name__)

COMMAND_TIMEOUT_S = 0.2
# Waveshare's kits with an H-bridge have it behind a second PCA9685, and steer on channel 0.
_H_BRIDGE_ADDRESS, _H_BRIDGE_STEER_CHANNEL = 0x60, 0


def find_chip(board: PwmBoard) -> Pca9685:
    """Return the board's chip, having only read from it, or raise RcCarError to say why not."""
    chip = Pca9685(board.bus, board.address, board.prescale)
    try:
        if not chip.is_this_chip():
            raise RcCarError(f"the chip at {chip} is no PCA9685. Set the profile's pwm.address")
    except OSError as error:
        raise RcCarError(chip.explain(error)) from None
    second = chip._replace(address=_H_BRIDGE_ADDRESS)
    with suppress(OSError):
        is_suspect = board.steer_channel == _H_BRIDGE_STEER_CHANNEL and second != chip
        if is_suspect and second.is_this_chip():
            raise RcCarError(
                f"there is a second PCA9685 at {second}, as on Waveshare's JetRacer and PiRacer "
                "AI kits. Their motors are behind an H-bridge, and pwm_car drives only an ESC"
            )
    return chip


class PwmDrive:
    """Shares are as they are on the topics. ``update`` is to be called many times a second."""

    def __init__(self, profile: Profile, board: PwmBoard, chip: Pca9685) -> None:
        self._board, self._chip = board, chip
        self._forward = profile.commands.drive.sign
        self._needs_second_pulse = profile.reverse == "second_pulse"
        self._steer = self._drive = (0.0, -math.inf)  # each with the time when it lapses
        self._written_s = self._updated_s = -math.inf
        self._is_lost = self._has_heard_zero = False
        self._armed_s, self._pulses = math.inf, SecondPulse()

    def is_armed(self, now_s: float) -> bool:
        return now_s >= self._armed_s

    @property
    def obeys(self) -> bool:
        return self._has_heard_zero

    def hear_steer(self, share: float, now_s: float) -> None:
        self._steer = _held(share, now_s)

    def hear_drive(self, share: float, now_s: float) -> None:
        self._drive = _held(share, now_s)
        # A car that has stood for seconds must not leap away when its board comes back.
        self._has_heard_zero |= share == 0 and self.is_armed(now_s)

    def update(self, now_s: float) -> bool:
        """Write the pulses that are due, and return whether the chip took them."""
        elapsed_s, self._updated_s = now_s - self._updated_s, now_s
        try:
            if not self._chip.is_running():
                self._lose("it has lost power, or another program has set it")
                self._chip.start()
            self._chip.write(self._board.ticks(*self._shares(now_s, elapsed_s)))
        except OSError as error:
            self.stop()
            if now_s - self._written_s > COMMAND_TIMEOUT_S:
                self._lose(f"{error.strerror}. If the wheels turn, cut the motor's power")
            return False
        self._written_s = now_s
        self._armed_s = min(self._armed_s, now_s + self._board.arm_s)
        if self._is_lost:
            log.info("the PCA9685 is back. The car stands until it has been told to stop once")
            self._is_lost = False
        return True

    def stop(self) -> None:
        with suppress(OSError):
            self._chip.write(self._board.ticks(0, 0))

    def _shares(self, now_s: float, elapsed_s: float) -> tuple[float, float]:
        if not self._has_heard_zero:
            return 0.0, 0.0
        steer, drive = (share if now_s < end else 0.0 for share, end in (self._steer, self._drive))
        if self._needs_second_pulse:
            drive = self._forward * self._pulses.output(self._forward * drive, elapsed_s)
        return steer, drive

    def _lose(self, reason: str) -> None:
        if math.isfinite(self._armed_s):
            log.error("lost the PCA9685 at %s: %s", self._chip, reason)
            self._is_lost = True
        self._armed_s, self._has_heard_zero, self._pulses = math.inf, False, SecondPulse()


def _held(share: float, now_s: float) -> tuple[float, float]:
    """Return the share and when it lapses. Anything outside [-1, 1], such as NaN, is neutral."""
    return share if abs(share) <= 1 else 0.0, now_s + COMMAND_TIMEOUT_S
