"""The part of a profile that says how a PCA9685 is wired to the servo and the ESC."""

from typing import Annotated

from pydantic import Field

from rc_car_rl.core.config.fields import Section

Output = Annotated[int, Field(ge=0, le=15)]
Pulse = Annotated[float, Field(ge=500, le=2500)]


class PwmBoard(Section):
    bus: int = Field(default=1, ge=0, le=255)
    address: int = Field(default=0x40, ge=0x40, le=0x7F)
    frequency_hz: float = Field(default=60.0, ge=40, le=400)
    steer_channel: Output = 1
    drive_channel: Output = 0
    left_us: Pulse = 1900.0
    right_us: Pulse = 1100.0
    forward_us: Pulse = 2000.0
    stop_us: Pulse = 1500.0
    reverse_us: Pulse = 1000.0
