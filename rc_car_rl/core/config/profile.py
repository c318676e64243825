"""A car profile: which topic and field holds what, in which unit. ``docs/cars.md`` explains it."""

import math
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from rc_car_rl.core.config.fields import (
    AnyCase,
    Namespace,
    Positive,
    Section,
    SteerLimit,
    TopicName,
)
from rc_car_rl.core.config.pwm import PwmBoard

PROFILE_VERSION = 2
GRAVITY_MPS2 = 9.80665

# Each unit's size in metres, seconds, radians and volts. A share is of full lock or full motor.
UNITS = {
    "share": 1.0,
    "rad": 1.0,
    "deg": math.pi / 180,
    "rad/s": 1.0,
    "deg/s": math.pi / 180,
    "m/s": 1.0,
    "km/h": 1 / 3.6,
    "m/s2": 1.0,
    "g": GRAVITY_MPS2,
    "v": 1.0,
}
YAW_RATES = ("rad/s", "deg/s")
FLAGS = ("collision", "flip", "jolt", "stuck", "bumper")

# A hobby ESC takes the first reverse pulse for a brake, and reverses only on the second.
Reverse = Literal["at_once", "second_pulse"]
DeadBand = Annotated[float, Field(ge=0, le=0.6)]
# The software that a car ships with, where that has a mux, a teleop and a VESC of its own.
Stack = Literal["f1tenth", "mushr"]

_ANGLE_UNITS = ("rad", "deg")
_SPEED_UNITS = ("m/s", "km/h")
_STEER_UNITS = ("share", *_ANGLE_UNITS, *YAW_RATES)
_DRIVE_UNITS = ("share", *_SPEED_UNITS)


def _with_msg(name: Any) -> Any:
    """Complete ``std_msgs/Float32``, as people write it, to ``std_msgs/msg/Float32``."""
    return name.replace("/", "/msg/") if isinstance(name, str) and name.count("/") == 1 else name


TypeName = Annotated[
    str, BeforeValidator(_with_msg), Field(pattern=r"^[a-z][a-z0-9_]*/msg/[A-Z][A-Za-z0-9]*$")
]


class Stream(Section):
    topic: TopicName
    type: TypeName
    qos: Annotated[Literal["reliable", "best_effort"] | None, AnyCase] = None
    stale_s: float | None = Field(default=None, gt=0, le=60)
    hint: str = ""


class Channel(Stream):
    """A number in a message. Its value is ``(raw - offset) * scale * sign`` of ``unit``."""

    field: str = Field(default="data", pattern=r"^(\w+(\[\d{1,3}\])?(\.\w+(\[\d{1,3}\])?)*)?$")
    unit: Annotated[str | None, AnyCase] = None
    sign: int = 1
    scale: Positive = 1.0
    offset: float = 0.0

    @field_validator("sign")
    @classmethod
    def _is_a_sign(cls, sign: int) -> int:
        if sign not in (1, -1):
            raise ValueError("must be 1 or -1")
        return sign

    @property
    def factor(self) -> float:
        return self.scale * self.sign * UNITS[self.unit or "share"]


class Flag(Channel):
    """A channel that is raised while its value is not 0, or is over ``above`` if that is set."""

    above: float | None = None
    only_on_change: bool = False


class Mode(Channel):
    autonomous: int
    radio: int | None = None


class Accelerometer(Channel):
    """A channel of three axes, of which ``up`` reads +1 g on an upright car."""

    up: Annotated[Literal["x", "y", "z", "-x", "-y", "-z"], AnyCase] = "z"


class Lidar(Stream):
    """A topic of laser scans. The distances are from the lidar to the car's edges."""

    front_m: Positive
    rear_m: Positive
    side_m: Positive
    yaw_rad: float = 0.0
    upside_down: bool = False


def _unit(*allowed: str | None) -> AfterValidator:
    def check(channel: Channel | None) -> Channel | None:
        if channel and channel.unit not in allowed:
            names = ", ".join(filter(None, allowed))
            raise ValueError(f"its unit must be one of {names}" if names else "it takes no unit")
        return channel

    return AfterValidator(check)


class Commands(Section):
    steer: Annotated[Channel, _unit(*_STEER_UNITS)]
    drive: Annotated[Channel, _unit(*_DRIVE_UNITS)]
    speed_loop_off: Stream | None = None
    override: Stream | None = None  # an input of the car's mux that outranks its teleop

    @field_validator("override", mode="before")
    @classmethod
    def _takes_the_drives_message(cls, stream: Any, info: ValidationInfo) -> Any:
        drive = info.data.get("drive")
        return stream | {"type": drive.type} if drive and isinstance(stream, dict) else stream


class Sensors(Section):
    camera: Stream | None
    speed: Annotated[Channel | None, _unit(*_SPEED_UNITS)]
    heading: Annotated[Channel | None, _unit(None, *_ANGLE_UNITS)] = None
    steer: Annotated[Channel | None, _unit("share", *_ANGLE_UNITS)] = None
    motor: Annotated[Channel | None, _unit("share")] = None
    acceleration: Annotated[Accelerometer | None, _unit("m/s2", "g")] = None
    scan: Lidar | None = None
    battery: Annotated[Channel | None, _unit(None, "v")] = None
    battery_low: Annotated[Flag | None, _unit(None)] = None
    mode: Annotated[Mode | None, _unit(None)] = None
    collision: Annotated[Flag | None, _unit(None)] = None
    flip: Annotated[Flag | None, _unit(None)] = None
    jolt: Annotated[Flag | None, _unit(None)] = None
    stuck: Annotated[Flag | None, _unit(None)] = None
    bumper: Annotated[Flag | None, _unit(None)] = None

    @model_validator(mode="after")
    def _the_car_can_see_and_tell_its_motion(self) -> "Sensors":
        if not (self.camera or self.scan):
            raise ValueError("a car needs a camera or a scan")
        if not (self.camera or self.speed):
            raise ValueError("a car with no speed needs a camera, to tell its motion by")
        return self

    @model_validator(mode="after")
    def _radio_driving_can_be_recorded(self) -> "Sensors":
        if self.mode and self.mode.radio is not None and not (self.steer and self.motor):
            raise ValueError("mode.radio needs steer and motor, to record what the person drives")
        return self


class Teleop(Section):
    """The input that the car's mux prefers to the gate's, for ``timeout_s`` after each message."""

    steer: Annotated[Channel, _unit(*_STEER_UNITS)]
    drive: Annotated[Channel, _unit(*_DRIVE_UNITS)]
    timeout_s: float = Field(default=0.2, gt=0, le=10)


class Thresholds(Section):
    """The keys of the config's ``detect`` section that depend on the car."""

    jolt_mps2: Positive = 10.0
    flip_mps2: float = 3.0
    stuck_s: float = Field(default=1.0, gt=0, le=60)


class Profile(Section):
    version: int = Field(default=PROFILE_VERSION, ge=1, le=PROFILE_VERSION)
    namespace: Namespace = "/"
    max_steer_rad: SteerLimit
    max_speed_mps: float = Field(gt=0, le=20)
    wheelbase_m: Positive
    trim_rad: float = Field(default=0.0, ge=-0.3, le=0.3)
    least_mps: float = Field(default=0.0, ge=0, le=1.5)
    motor_per_mps: float = Field(default=0.25, ge=0.01, le=2)
    dead_motor: DeadBand = 0.0
    dead_reverse_motor: DeadBand = 0.0
    reverse: Annotated[Reverse, AnyCase] = "at_once"
    pwm: PwmBoard | None = None
    stack: Annotated[Stack | None, AnyCase] = None
    commands: Commands
    sensors: Sensors
    teleop: Teleop | None = None
    executed_topic: TopicName | None = None
    command_delay_s: float = Field(default=0.0, ge=0, le=2)
    detect: Thresholds = Thresholds()
    record: tuple[Stream, ...] = Field(default=(), max_length=64)
    definitions: dict[TypeName, str] = Field(default_factory=dict)

    @field_validator("version")
    @classmethod
    def _as_the_current_version(cls, _: int) -> int:
        """Later versions only added keys."""
        return PROFILE_VERSION

    @property
    def stock_teleop(self) -> Teleop | None:
        """Return the teleop where it is the stack's own, which the gate overrides."""
        commands, teleop = self.commands, self.teleop
        if not (self.stack and teleop and commands.override):
            return None
        is_one_message = all(pair.steer.topic == pair.drive.topic for pair in (commands, teleop))
        return teleop if is_one_message and teleop.drive.type == commands.drive.type else None

    def streams(self) -> dict[str, Stream]:
        """Return each topic that the profile names, by its key, such as ``sensors.speed``."""
        sections = {"commands": self.commands, "sensors": self.sensors, "teleop": self.teleop}
        named = {
            f"{name}.{role}": stream
            for name, section in sections.items()
            for role, stream in section or ()
            if isinstance(stream, Stream)
        }
        return named | {f"record.{index}": stream for index, stream in enumerate(self.record)}

    @model_validator(mode="after")
    def _topics_agree(self) -> "Profile":
        first: dict[str, tuple[str, Stream]] = {}
        for key, stream in self.streams().items():
            other_key, other = first.setdefault(stream.topic, (key, stream))
            if other.type != stream.type:
                raise ValueError(f"{other_key} and {key} give {stream.topic} different types")
            if other_key.startswith("commands") != key.startswith("commands"):
                raise ValueError(f"{key} can't be on {stream.topic}, which the gate writes")
        steer, drive = self.commands.steer, self.commands.drive
        if (steer.topic, steer.field) == (drive.topic, drive.field):
            raise ValueError("commands.steer and commands.drive name the same field")
        for pair in (self.commands, self.teleop):
            if pair and pair.steer.unit in YAW_RATES and pair.drive.unit == "share":
                raise ValueError("steering by yaw rate needs a drive whose unit is a speed")
        return self
