"""What a bag was driven with: the part of a profile that decides what its numbers mean."""

from pydantic import BaseModel, ConfigDict

from rc_car_rl.core.config.profile import Channel, Profile

STEER_KEY, DRIVE_KEY = "commands.steer", "commands.drive"
SENSED_STEER_KEY, HEADING_KEY = "sensors.steer", "sensors.heading"
SPEED_KEY, MOTOR_KEY = "sensors.speed", "sensors.motor"


class Wire(BaseModel):
    """The number at ``place`` was taken to mean ``(raw - offset) * factor``."""

    model_config = ConfigDict(frozen=True)

    place: str  # its topic and field
    unit: str | None
    factor: float
    offset: float


class Setup(BaseModel):
    """How a car's numbers were read. ``wires`` is by profile key, such as ``commands.steer``."""

    model_config = ConfigDict(frozen=True)

    namespace: str
    wheelbase_m: float
    lock_rad: float
    wires: dict[str, Wire]

    @classmethod
    def of(cls, profile: Profile, namespace: str, lock_rad: float) -> "Setup":
        wires = {
            key: Wire(
                place=f"{stream.topic} {stream.field}",
                unit=stream.unit,
                factor=stream.factor,
                offset=stream.offset,
            )
            for key, stream in profile.streams().items()
            if key in (STEER_KEY, DRIVE_KEY, SENSED_STEER_KEY, HEADING_KEY, SPEED_KEY, MOTOR_KEY)
            and isinstance(stream, Channel)
        }
        return cls(
            namespace=namespace, wheelbase_m=profile.wheelbase_m, lock_rad=lock_rad, wires=wires
        )
