"""The part of a profile that says how a PCA9685 is wired to the servo and the ESC."""

from typing import Annotated, Any

from pydantic import Field, field_validator, model_validator

from rc_car_rl.core.config.fields import Section

_OSCILLATOR_MHZ, _TICKS_A_PERIOD = 25, 4096

Output = Annotated[int, Field(ge=0, le=15)]
Pulse = Annotated[float, Field(ge=300, le=3000)]


class PwmBoard(Section):
    """Times are by the board's own clock, which may be several percent off its nominal 25 MHz.

    Every driver counts them so. A calibration from another one, at the same frequency, therefore
    gives the same pulses here, whatever the clock's true rate.
    """

    bus: int = Field(default=1, ge=0, le=255)
    address: int = 0x40
    frequency_hz: float = Field(default=60.0, ge=40, le=300)
    steer_channel: Output = 1
    drive_channel: Output = 0
    left_us: Pulse = 1900.0
    right_us: Pulse = 1100.0
    forward_us: Pulse = 2000.0
    stop_us: float = Field(default=1500.0, ge=900, le=2100)
    reverse_us: Pulse = 1000.0
    arm_s: float = Field(default=3.0, gt=0, le=30)

    @property
    def prescale(self) -> int:
        return round(_OSCILLATOR_MHZ * 1e6 / _TICKS_A_PERIOD / self.frequency_hz) - 1

    @property
    def tick_us(self) -> float:
        return (self.prescale + 1) / _OSCILLATOR_MHZ

    def ticks(self, steer: float, drive: float) -> dict[int, int]:
        """Return each channel's pulse for these shares. The drive is first: it stops the car."""
        full_us = self.forward_us if drive > 0 else self.reverse_us
        drive_us = self.stop_us + abs(drive) * (full_us - self.stop_us)
        steer_us = self.right_us + (steer + 1) / 2 * (self.left_us - self.right_us)
        return {
            self.drive_channel: round(drive_us / self.tick_us),
            self.steer_channel: round(steer_us / self.tick_us),
        }

    @field_validator("address", mode="before")
    @classmethod
    def _may_be_hexadecimal(cls, address: Any) -> Any:
        is_hexadecimal = isinstance(address, str) and address.lower().startswith("0x")
        return int(address, 16) if is_hexadecimal else address

    @field_validator("address")
    @classmethod
    def _is_a_pca9685s(cls, address: int) -> int:
        if not 0x40 <= address <= 0x7F:
            raise ValueError("must be from 0x40 to 0x7f, written with its 0x")
        return address

    @model_validator(mode="after")
    def _can_drive_a_car(self) -> "PwmBoard":
        if self.steer_channel == self.drive_channel:
            raise ValueError("steer_channel and drive_channel must differ")
        if self.left_us == self.right_us:
            raise ValueError("left_us and right_us must differ")
        forward_us, reverse_us = self.forward_us - self.stop_us, self.reverse_us - self.stop_us
        if not forward_us or forward_us * reverse_us > 0:
            raise ValueError("stop_us must lie between reverse_us and forward_us")
        return self
