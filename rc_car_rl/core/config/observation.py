"""The config's section on what the car observes."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from rc_car_rl.core.config.fields import AnyCase, Section
from rc_car_rl.core.config.profile import Profile
from rc_car_rl.core.errors import ConfigError

Input = Annotated[Literal["camera", "scan"], AnyCase]


class ObservationConfig(Section):
    inputs: tuple[Input, ...] = Field(default=("camera",), min_length=1)
    width: int = Field(default=64, ge=16, le=640)
    height: int = Field(default=36, ge=16, le=480)
    colour: bool = True

    @field_validator("inputs", mode="before")
    @classmethod
    def _as_a_list(cls, inputs: Any) -> Any:
        if inputs is None:
            return ("camera",)
        return (inputs,) if isinstance(inputs, str) else inputs

    @field_validator("inputs")
    @classmethod
    def _each_once_and_in_order(cls, inputs: tuple[Input, ...]) -> tuple[Input, ...]:
        if len(set(inputs)) < len(inputs):
            raise ValueError("names an input twice; give [camera], [scan] or [camera, scan]")
        return tuple(sorted(inputs))

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, 3 if self.colour else 1

    @property
    def has_camera(self) -> bool:
        return "camera" in self.inputs

    @property
    def has_scan(self) -> bool:
        return "scan" in self.inputs

    @property
    def for_the_network(self) -> "ObservationConfig":
        """Return the part that a network reads: the frames, or else the scan.

        Beside a camera, a scan goes only to the map and the labels, so a policy can do without it.
        """
        if self.has_camera:
            return self.model_copy(update={"inputs": ("camera",)})
        return ObservationConfig(inputs=("scan",))

    def require_camera(self, needed_by: str) -> None:
        if not self.has_camera:
            raise ConfigError(f"{needed_by} needs a camera, and observation.inputs is [scan]")

    def require_sensors(self, profile: Profile) -> None:
        """Raise ConfigError where the car of that profile can't give these inputs."""
        for name in self.inputs:
            if not getattr(profile.sensors, name):
                other = "scan" if name == "camera" else "camera"
                raise ConfigError(
                    f"observation.inputs has {name}, but the car's profile has no sensors.{name}. "
                    f"Add that, or set observation.inputs to [{other}]"
                )
