"""The one config. ``config/default.yaml`` explains each key, and a test keeps the two equal."""

import math
from typing import Annotated, Any, Literal

from pydantic import Field, PlainSerializer, ValidationError, field_validator, model_validator

from rc_car_rl.core.config.derived import derived_keys
from rc_car_rl.core.config.fields import (
    AnyCase,
    Count,
    Namespace,
    NonNegative,
    Pause,
    Positive,
    PositiveCount,
    Schedule,
    Section,
    Share,
    Speed,
    SteerLimit,
    TopicName,
)
from rc_car_rl.core.config.learning import (
    ImitationConfig,
    ModelConfig,
    PlannerConfig,
    PromotionConfig,
    ReplayConfig,
    StudentConfig,
    Task,
    TeacherConfig,
    TrainerConfig,
)
from rc_car_rl.core.config.observation import ObservationConfig
from rc_car_rl.core.config.profile import YAW_RATES, Profile, Thresholds
from rc_car_rl.core.config.profile_file import DEFAULT_PROFILE, dump_profile, load_profile, shipped

CONFIG_VERSION = 5
BEST = "best"  # as sampler.policy, the one with the best record on the car
BUILT_IN_BACKENDS = ("raycast", "mujoco")
_ONLY_ON = {
    **dict.fromkeys(("world", "camera", "photos"), "mujoco"),
    **dict.fromkeys(("lane", "flip_speed_mps", "wheelspin"), "raycast"),
}

Control = Annotated[int, Field(ge=0, le=255)]
PerHour = Annotated[float, Field(ge=0, le=3600)]


class CarConfig(Section):
    profile: Annotated[Profile, PlainSerializer(dump_profile)] = shipped(DEFAULT_PROFILE)
    speed_mps: float | None = Field(default=None, ge=0.2, le=20)
    namespace: Namespace = "/rccar"
    max_steer_rad: SteerLimit = 0.4
    length_m: float = Field(default=0.5, ge=0.05, le=2)
    width_m: float = Field(default=0.28, ge=0.05, le=1.5)
    stale_s: float = Field(default=0.5, gt=0, le=5)

    @model_validator(mode="before")
    @classmethod
    def _defaults_from_the_profile(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        profile = load_profile(values.get("profile") or DEFAULT_PROFILE)
        inherited = {"namespace": profile.namespace, "max_steer_rad": profile.max_steer_rad}
        unset = {key: value for key, value in inherited.items() if values.get(key) is None}
        return {**values, **unset, "profile": profile}

    @model_validator(mode="after")
    def _one_spelling_for_each_topic(self) -> "CarConfig":
        named = {stream.topic for stream in self.profile.streams().values()}
        for topic in sorted(named):
            if (full := f"{self.namespace.rstrip('/')}/{topic}") in named:
                raise ValueError(f"the profile has both {topic} and {full}; spell it one way")
        return self

    @model_validator(mode="after")
    def _can_go_so_fast(self) -> "CarConfig":
        least_mps, most_mps = self.profile.least_mps, self.profile.max_speed_mps
        if self.speed_mps and not least_mps <= self.speed_mps <= most_mps:
            raise ValueError(
                f"speed_mps must be from {least_mps:g} to {most_mps:g}, which are the profile's "
                "least_mps and max_speed_mps"
            )
        return self

    def section_defaults(self, values: dict[str, Any]) -> dict[str, dict[str, Any]]:
        """Return, by section, what the keys that are null in a config's ``values`` come to."""
        return derived_keys(self.profile, self.speed_mps, self.max_steer_rad, values)


NO_CALIBRATION = "none"  # as camera.calibration, this ignores the camera's own CameraInfo


class CameraConfig(Section):
    """What the owner knows of the camera. The trainer finds whatever is left null."""

    calibration: str | None = None
    view_deg: float = Field(default=100.0, ge=20, le=160)
    exact: bool = True
    tilt_deg: float | None = Field(default=None, ge=-45, le=60)
    height_m: float | None = Field(default=None, ge=0.02, le=1.5)
    delay_s: float | None = Field(default=None, ge=0, le=1)
    upside_down: bool | None = None
    mirrored: bool | None = None

    @field_validator("calibration")
    @classmethod
    def _none_in_any_case(cls, name: str | None) -> str | None:
        return NO_CALIBRATION if name and name.lower() == NO_CALIBRATION else name


class ActionConfig(Section):
    max_steer_rad: SteerLimit = 0.4
    min_speed_mps: Speed = 1.2
    max_speed_mps: Speed = 1.2

    @property
    def fixed_speed(self) -> bool:
        return self.min_speed_mps == self.max_speed_mps

    @property
    def size(self) -> int:
        """Return how many numbers an action has."""
        return 1 if self.fixed_speed else 2

    @model_validator(mode="after")
    def _speeds_in_order(self) -> "ActionConfig":
        if self.min_speed_mps > self.max_speed_mps:
            raise ValueError("min_speed_mps is above max_speed_mps")
        return self


class GoalConfig(Section):
    speed_mps: Speed = 1.2
    heading_rad: float = Field(default=0.0, ge=-math.pi, le=math.pi)


class RewardConfig(Section):
    mode: Annotated[Literal["speed", "collision"], AnyCase] = "speed"
    collision_penalty: NonNegative = 1.0

    def of(self, speed_mps: float, collision: bool) -> float:
        if collision:
            return -self.collision_penalty
        return speed_mps if self.mode == "speed" else 0.0


class ResetConfig(Section):
    backup_s: float = Field(default=1.6, ge=0, le=10)
    backup_motor: float = Field(default=-0.13, ge=-1, lt=0)
    backup_steer: Share = 0.8
    settle_s: Pause = 0.5
    upright_s: Pause = 1.0
    attempts: int = Field(default=4, ge=1, le=10)
    short_steps: PositiveCount = 3
    wait_for_operator: bool = False
    health_timeout_s: Positive = 30.0


class GateConfig(Section):
    timeout_s: float = Field(default=0.4, gt=0, le=2)
    max_speed_mps: Speed = 2.0
    max_motor: Share = 0.6
    motor_per_mps: NonNegative = 0.25
    speed_kp: NonNegative = 0.05
    speed_ki: NonNegative = 0.1
    max_acceleration_mps2: float = Field(default=5.0, gt=0, le=100)
    max_reverse_s: Pause = 5.0
    max_reverse_m: NonNegative = 3.0
    max_reverse_mps: Speed = 1.0
    rear_clearance_m: NonNegative = 0.1
    min_battery_v: Positive | None = None


class JoystickConfig(Section):
    topic: TopicName = "joy"
    required: bool = False
    timeout_s: float = Field(default=0.5, gt=0, le=5)
    estop_button: Control = 1
    release_button: Control | None = 2
    takeover_button: Control | None = 4
    disarm_button: Control | None = 6
    arm_button: Control | None = 7
    deadman_button: Control | None = None
    steer_axis: Control = 0
    speed_axis: Control = 1

    @property
    def topics(self) -> tuple[str, ...]:
        """Return the topics to listen to. The default also covers MuSHR's ``teleop/joy``."""
        return ("joy", "teleop/joy") if self.topic == "joy" else (self.topic,)

    @property
    def buttons(self) -> dict[str, int]:
        return {key: n for key, n in self if key.endswith("_button") and n is not None}

    @model_validator(mode="after")
    def _one_job_for_each_button(self) -> "JoystickConfig":
        jobs: dict[int, str] = {}
        for key, number in self.buttons.items():
            if jobs.setdefault(number, key) != key:
                raise ValueError(f"{jobs[number]} and {key} are both {number}")
        return self


class DetectConfig(Thresholds):
    flip_s: Pause = 0.5
    lift_deg: float = Field(default=40.0, ge=10, le=90)
    contact_m: NonNegative = 0.03
    frozen_camera: bool = True


class SamplerConfig(Section):
    gentle: bool = True
    random_steps: Count = 200
    gaussian: Schedule = ((0, 0.2), (7200, 0.05))
    epsilon: Schedule = ((0, 0.3), (2400, 0.1), (7200, 0.02))
    eval_every_steps: Count = 1200
    eval_steps: PositiveCount = 200
    min_free_mb: Count = 100
    policy: str | None = None


class SimConfig(Section):
    backend: str = Field(default="raycast", min_length=1, max_length=100)
    world: Annotated[Literal["hallway", "office", "room"], AnyCase] | None = None
    map: str | None = None
    camera: Annotated[Literal["ideal", "pi", "cheap"], AnyCase] | None = None
    photos: str | None = None
    flip_speed_mps: Positive = 2.0
    patience_s: Positive = 5.0
    wheelspin: bool = False
    lane: bool = False
    ros_domain: int = Field(default=77, ge=0, le=232)

    @property
    def world_name(self) -> str | None:
        """Return the world that is driven, or None on a user's simulator, which has its own."""
        if self.backend not in BUILT_IN_BACKENDS:
            return None
        if self.map or self.lane:
            return "map" if self.map else "lane"
        return self.world or ("office" if self.backend == "mujoco" else "hallway")

    @property
    def camera_name(self) -> str:
        """Return MuJoCo's camera, or an empty string on another back end."""
        return (self.camera or "cheap") if self.backend == "mujoco" else ""

    @field_validator("backend")
    @classmethod
    def _built_in_in_any_case(cls, name: str) -> str:
        return name.lower() if name.lower() in BUILT_IN_BACKENDS else name

    @model_validator(mode="after")
    def _one_world(self) -> "SimConfig":
        if self.lane and self.map:
            raise ValueError("lane is a world of its own, and can't be drawn on a map")
        if self.lane and self.world:
            raise ValueError(f"lane is a world of its own, and can't be drawn in the {self.world}")
        return self

    @model_validator(mode="after")
    def _keys_that_the_back_end_heeds(self) -> "SimConfig":
        for key, backend in _ONLY_ON.items():
            value = getattr(self, key)
            is_shared = value == "hallway" and key == "world" and self.backend == "raycast"
            is_set = value != SimConfig.model_fields[key].default
            if is_set and not is_shared and self.backend != backend:
                raise ValueError(f"sim.{key}={value} needs sim.backend={backend}")
        return self


class FaultsConfig(Section):
    dropped_frames: PerHour = 0.0
    frozen_frames: PerHour = 0.0
    pulse: PerHour = 0.0
    flip: PerHour = 0.0
    stall: PerHour = 0.0
    low_battery: PerHour = 0.0
    takeover: PerHour = 0.0
    wedge: PerHour = 0.0
    duration_s: float = Field(default=4.0, gt=0, le=3600)


MOCK_FAULTS = tuple(name for name in FaultsConfig.model_fields if name != "duration_s")


class Config(Section):
    version: int = Field(default=CONFIG_VERSION, ge=1, le=CONFIG_VERSION)
    seed: int = Field(default=0, ge=0, lt=2**63)
    minutes: float | None = Field(default=None, gt=0, le=1e7)
    step_s: float = Field(default=0.25, ge=0.02, le=1)
    max_rollout_steps: PositiveCount = 1200
    car: CarConfig = CarConfig()
    camera: CameraConfig = CameraConfig()
    observation: ObservationConfig = ObservationConfig()
    action: ActionConfig = ActionConfig()
    goal: GoalConfig = GoalConfig()
    reward: RewardConfig = RewardConfig()
    reset: ResetConfig = ResetConfig()
    gate: GateConfig = GateConfig()
    joystick: JoystickConfig = JoystickConfig()
    detect: DetectConfig = DetectConfig()
    sampler: SamplerConfig = SamplerConfig()
    planner: PlannerConfig = PlannerConfig()
    model: ModelConfig = ModelConfig()
    trainer: TrainerConfig = TrainerConfig()
    teacher: TeacherConfig = TeacherConfig()
    replay: ReplayConfig = ReplayConfig()
    promotion: PromotionConfig = PromotionConfig()
    student: StudentConfig = StudentConfig()
    imitation: ImitationConfig = ImitationConfig()
    sim: SimConfig = SimConfig()
    faults: FaultsConfig = FaultsConfig()

    @property
    def total_steps(self) -> float:
        """Return the training steps that the run is to hold, or infinity for no limit."""
        if self.minutes is None:
            return math.inf
        return max(1, round(self.minutes * 60 / self.step_s))

    @property
    def budget_s(self) -> float:
        """Return how long a decision may take. A slower policy is refused."""
        return self.planner.budget_s or self.step_s

    @property
    def wheelbase_m(self) -> float:
        """Return the wheelbase that the model starts from."""
        return self.model.wheelbase_m or self.car.profile.wheelbase_m

    def problem_with(self, task: Task, model: ModelConfig) -> str:
        """Return why ``model`` can't do ``task`` on this car, or an empty string where it can."""
        sensors = self.car.profile.sensors
        if task.heading_cost and sensors.speed and not sensors.heading:
            return "planner.heading_cost needs sensors.heading in the car's profile"
        return task.problem_with(model, self.planner.dropout_samples)

    @field_validator("version")
    @classmethod
    def _as_the_current_version(cls, _: int) -> int:
        """Later versions only added keys, so an earlier config is a current one once it is read."""
        return CONFIG_VERSION

    @model_validator(mode="wrap")
    @classmethod
    def _defaults_from_the_car(cls, values: Any, build: Any) -> Any:
        if not isinstance(values, dict):
            return build(values)
        try:
            car = CarConfig.model_validate(values.get("car", {}))
        except ValidationError:  # Building the whole raises it again, with the full path.
            return build(values)
        derived = {
            name: {key: value for key, value in keys.items() if section.get(key) is None}
            for name, keys in car.section_defaults(values).items()
            if isinstance(section := values.get(name, {}), dict)
        }
        completed = {name: values.get(name, {}) | keys for name, keys in derived.items()}
        config = build({**values, **completed, "car": car})
        # A policy brings its own value for whatever the user has not given.
        config.model_fields_set.intersection_update(values)
        if car.speed_mps:
            config.model_fields_set.add("action")
        else:
            for name, keys in derived.items():
                getattr(config, name).model_fields_set.difference_update(keys)
        return _with_one_wheelbase(config)

    @model_validator(mode="after")
    def _sections_agree(self) -> "Config":
        if self.gate.timeout_s <= self.step_s:
            raise ValueError("gate.timeout_s must be above step_s, or the gate stops every step")
        if self.car.stale_s <= self.step_s:
            raise ValueError("car.stale_s must be above step_s")
        speed_mps, action = self.car.speed_mps, self.action
        if speed_mps and not action.min_speed_mps <= speed_mps <= action.max_speed_mps:
            raise ValueError(
                "action.min_speed_mps and action.max_speed_mps leave out car.speed_mps; set them "
                "to null, and they follow it"
            )
        if self.action.max_steer_rad > self.car.max_steer_rad:
            raise ValueError("action.max_steer_rad is above car.max_steer_rad")
        if self.action.max_speed_mps > self.gate.max_speed_mps:
            raise ValueError("action.max_speed_mps is above gate.max_speed_mps")
        if self.action.max_speed_mps > self.car.profile.max_speed_mps:
            raise ValueError("action.max_speed_mps is above the profile's max_speed_mps")
        if self.gate.min_battery_v and not self.car.profile.sensors.battery:
            raise ValueError("gate.min_battery_v needs sensors.battery in the car's profile")
        if self.budget_s > self.step_s:
            raise ValueError("planner.budget_s is above step_s")
        if self.model.encoder == "pretrained" and not self.trainer.init_policy:
            raise ValueError("model.encoder=pretrained needs a trainer.init_policy, such as start")
        if label_horizon := self.trainer.label_horizon:
            if not self.model.terminal_value:
                raise ValueError("trainer.label_horizon needs model.terminal_value")
            if label_horizon < self.model.horizon:
                raise ValueError("trainer.label_horizon is below model.horizon")
        return self


def _with_one_wheelbase(config: Config) -> Config:
    """Give the gate ``model.wheelbase_m`` too, where it needs one to turn steering into a rate."""
    profile = config.car.profile
    if not (config.model.wheelbase_m and profile.commands.steer.unit in YAW_RATES):
        return config
    given = set(config.model_fields_set)
    profile = profile.model_copy(update={"wheelbase_m": config.model.wheelbase_m})
    config = config.model_copy(update={"car": config.car.model_copy(update={"profile": profile})})
    config.model_fields_set.intersection_update(given)
    return config
