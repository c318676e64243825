"""The config's sections on the model, how it is trained and how it plans."""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from rc_car_rl.core.config.fields import (
    AnyCase,
    Count,
    CueName,
    NonNegative,
    Positive,
    PositiveCount,
    Schedule,
    Section,
    Share,
)

Encoder = Literal["range", "pretrained", "grid", "dense"]
Loss = Annotated[Literal["cross_entropy", "squared", "huber"], AnyCase]
Cost = Annotated[float, Field(ge=0, le=1000)]
LONGEST_HORIZON = 64
START = "start"  # as a policy, the one that ships
AUTO = "auto"  # as trainer.init_policy, that one for a real car, and else random weights
_MOST_CUES = 32


class CueConfig(Section):
    """A cue that a labeller adds."""

    loss: Loss = "squared"
    weight: Cost = 1.0
    mirrored: Annotated[Literal["same", "opposite", "unknown"], AnyCase] = "unknown"

    @model_validator(mode="after")
    def _a_chance_has_no_opposite(self) -> "CueConfig":
        if self.loss == "cross_entropy" and self.mirrored == "opposite":
            raise ValueError("a cross_entropy cue is a chance, which has no opposite")
        return self


BUILT_IN_CUES = {
    "collision": CueConfig(loss="cross_entropy", mirrored="same"),
    "takeover": CueConfig(loss="cross_entropy", mirrored="same"),
    "speed": CueConfig(loss="huber", mirrored="same"),
    "heading": CueConfig(loss="huber", mirrored="opposite"),
}
VALUE = "value"


class ModelConfig(Section):
    frames: int = Field(default=1, ge=1, le=16)
    horizon: int = Field(default=12, ge=1, le=LONGEST_HORIZON)
    hidden: int = Field(default=64, ge=8, le=512)
    encoder: Annotated[Encoder | None, AnyCase] = None
    view_deg: float = Field(default=100.0, ge=20, le=160)
    wheelbase_m: float | None = Field(default=None, ge=0.03, le=3)
    delay_s: float = Field(default=0.07, ge=0, le=2)
    cues: dict[CueName, CueConfig] = Field(default={}, max_length=_MOST_CUES)
    terminal_value: bool = False
    discount: float = Field(default=1.0, gt=0, le=1)
    horizon_weighting: Annotated[Literal["mean", "final", "exponential"], AnyCase] = "mean"
    horizon_decay: float = Field(default=0.8, gt=0, le=1)
    members: int = Field(default=1, ge=1, le=16)
    dropout: float = Field(default=0.1, ge=0, le=0.9)

    @property
    def all_cues(self) -> dict[str, CueConfig]:
        return BUILT_IN_CUES | self.cues

    @property
    def takes_any_horizon(self) -> bool:
        """Say whether any horizon will do: a place's hazard is the same at whichever step."""
        return self.encoder != "dense" and not self.terminal_value

    @property
    def usual_encoder(self) -> Encoder:
        """A map of ranges needs a long path to read, and a terminal value stands in for one."""
        return "grid" if self.terminal_value else "range"

    @model_validator(mode="after")
    def _keys_agree(self) -> "ModelConfig":
        if taken := self.cues.keys() & {*BUILT_IN_CUES, VALUE}:
            raise ValueError(f"{min(taken)} is built in; give your cue another name")
        if self.terminal_value and self.discount == 1:
            raise ValueError("terminal_value needs a discount below 1, such as 0.9")
        return self


class CueGoal(Section):
    cost: Cost = 0.0
    goal: float = Field(default=0.0, ge=-1e6, le=1e6)


class Task(Section):
    """The planner's keys that may change while the car drives."""

    collision_cost: float = Field(default=1.0, gt=0, le=1000)
    takeover_cost: Cost = 0.5
    steer_cost: NonNegative = 0.12
    swerve_cost: NonNegative = 0.02
    circling_cost: NonNegative = 0.15
    speed_cost: NonNegative = 0.2
    heading_cost: Cost = 0.0
    cues: dict[CueName, CueGoal] = Field(default={}, max_length=_MOST_CUES)
    pessimism: Cost = 0.0
    unsure_cost: Cost = 0.0

    def problem_with(self, model: ModelConfig, dropout_samples: int) -> str:
        """Return why ``model`` can't do this task, or an empty string where it can."""
        for name, cue in self.cues.items():
            if cue.cost and name not in model.cues:
                return f"planner.cues has {name}, which is not in model.cues"
        can_be_unsure = model.members > 1 or (dropout_samples > 1 and model.dropout > 0)
        if (self.pessimism or self.unsure_cost) and not can_be_unsure:
            return (
                "planner.pessimism and planner.unsure_cost need a model that can be unsure: set "
                "model.members above 1, or planner.dropout_samples if it was trained with dropout"
            )
        return ""


class PlannerConfig(Task):
    method: Annotated[Literal["shooting", "lattice", "cem"], AnyCase] = "shooting"
    candidates: int = Field(default=128, ge=8, le=8192)
    reach_m: float = Field(default=3.6, ge=0, le=100)
    margin_m: float = Field(default=0.1, ge=0, le=1)
    memory_m: float = Field(default=15.0, ge=0, le=1000)
    brake: bool = True
    brake_mps2: float = Field(default=2.5, gt=0, le=100)
    crawl_mps: float = Field(default=0.5, ge=0.2, le=2)  # no slower crash is detected
    rounds: int = Field(default=3, ge=1, le=100)
    dropout_samples: int = Field(default=0, ge=0, le=64)
    budget_s: Positive | None = None
    frame_id: str = Field(default="base_link", pattern=r"^[A-Za-z0-9_/]{1,200}$")


class TrainerConfig(Section):
    holdout_share: float = Field(default=0.1, ge=0, lt=1)
    start_after_steps: PositiveCount = 200
    updates_per_step: Positive = 0.5
    batch_size: int = Field(default=32, ge=1, le=4096)
    capacity_steps: PositiveCount = 2_000_000
    learning_rate: Positive = 0.002
    weight_decay: Share = 0.1
    light_jitter: Share = 0.15
    parallax_weight: Cost = 1.0
    label_horizon: int | None = Field(default=None, ge=1, le=256)
    value_loss: Loss = "cross_entropy"
    double: bool = True
    target_first_update: Count = 200
    target_every_updates: PositiveCount = 100
    publish_every_updates: PositiveCount = 100
    init_policy: str | None = AUTO
    device: Annotated[str, AnyCase] = Field(default="auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    threads: int = Field(default=1, ge=1, le=256)


class TeacherConfig(Section):
    """A large pretrained model that marks the free floor, for the car's own model to learn from."""

    enabled: bool = False
    backbone: str = Field(default="facebook/dinov2-small", min_length=1, max_length=4096)
    time_share: float = Field(default=0.3, ge=0.001, le=100)
    pictures: int = Field(default=1200, ge=16, le=10_000)


class ReplayConfig(Section):
    mode: Annotated[Literal["uniform", "crashes", "prioritised"], AnyCase] = "crashes"
    crash_share: float = Field(default=0.3, ge=0, le=0.9)
    alpha: Share = 0.6
    beta: Schedule = ((0, 0.4), (3600, 1.0))
    bootstrap: bool = True


class PromotionConfig(Section):
    veto: bool = True
    go_back: bool = True


class StudentConfig(Section):
    """The shape of the policy that `imitate` trains."""

    frames: int = Field(default=2, ge=1, le=16)
    hidden: int = Field(default=64, ge=8, le=512)
    recurrent: bool = False
    sees_state: bool = True
    sees_heading: bool = False


class ImitationConfig(Section):
    updates: PositiveCount = 1500
    batch_size: int = Field(default=64, ge=1, le=4096)
    sequence_steps: int = Field(default=8, ge=1, le=256)
    learning_rate: Positive = 0.002
    mirror: bool = True
    before_crash_s: NonNegative = 2.0
    labels: int = Field(default=6000, ge=1, le=1_000_000)
    rounds: int = Field(default=6, ge=1, le=1000)
    beta: Schedule = ((0, 1.0), (1, 0.3), (3, 0.0))
