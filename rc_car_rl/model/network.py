"""The model: recent frames and sequences of actions in, each cue at each step out."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from rc_car_rl.core.calibration import Calibration
from rc_car_rl.core.config.learning import VALUE, ModelConfig
from rc_car_rl.core.config.observation import ObservationConfig
from rc_car_rl.core.view import working_size
from rc_car_rl.inference.inputs import LUMA
from rc_car_rl.inference.network import FIRST_LOGITS, heads_for
from rc_car_rl.inference.ranges import MARKED
from rc_car_rl.model.dense import DenseEncoder
from rc_car_rl.model.floor import Floor
from rc_car_rl.model.grid import GridEncoder
from rc_car_rl.model.inputs import InputTensors, in_grey, scale_actions, sides_of
from rc_car_rl.model.marked_ranges import MarkedRanges
from rc_car_rl.model.motion import Motion, Track
from rc_car_rl.model.ranges import RangeEncoder
from rc_car_rl.model.scan import ScanEncoder

_ENCODERS: dict[str | None, Any] = {
    "range": RangeEncoder,
    "pretrained": RangeEncoder,
    "grid": GridEncoder,
    "dense": DenseEncoder,
}


class Prediction(NamedTuple):
    """What the model expects to follow each candidate sequence of actions.

    A chance is given as log(1 - chance), which keeps its precision where it matters. That of a
    collision or a takeover is the chance of one by the end of that step, so it never falls.
    """

    cues: dict[str, Tensor]  # [opinions, n, candidates, horizon]
    value: Tensor | None  # [opinions, n, candidates]: the discounted chance of a later crash
    track: Track
    # [opinions, n, columns, RANGE_BINS + 1]: the log of the chance of the nearest thing's range
    ranges: Tensor | None = None


def chance(log_of_not: Tensor) -> Tensor:
    return -torch.expm1(log_of_not)


class Member(nn.Module):
    """One network of the ensemble. Its encoder predicts crashes, and its heads the other cues."""

    def __init__(self, model: ModelConfig, observation: ObservationConfig, heads: list[str]):
        super().__init__()
        kind = _ENCODERS[model.encoder] if observation.has_camera else ScanEncoder
        self.encoder: Any = kind(model, observation)
        self.steps = nn.Sequential(nn.Linear(7, model.hidden), nn.ReLU(inplace=True))
        self.heads = nn.Linear(model.hidden, len(heads))
        nn.init.zeros_(self.heads.weight)
        self.heads.bias.data = torch.tensor([FIRST_LOGITS.get(name, 0.0) for name in heads])
        self.floor = Floor(model) if model.cues and model.encoder != "dense" else None

    def forward(self, scene: Any, actions: Tensor, track: Track) -> tuple[Tensor, Tensor]:
        """Return the log-odds of a crash in each step, and the heads' outputs on a last axis."""
        crash = self.encoder.crash_logits(scene, actions, track)
        heading_rad = track.heading_rad.detach()
        pose = track.x_m / 2, track.y_m, heading_rad.sin(), heading_rad.cos()
        facts = torch.stack((*pose, crash.detach().sigmoid()), -1)
        linear, activation = self.steps
        steps = linear(torch.cat((facts, scale_actions(actions)), -1))
        if self.floor:
            steps = steps + self.floor(self.encoder, scene, track)
        steps = activation(steps).flatten(1, 2)
        weights = (1 + scene.summary[..., None]) * self.heads.weight.T
        return crash, (steps @ weights).view(*crash.shape, -1) + self.heads.bias


class Sight(NamedTuple):
    """An encoded batch of observations, which serves any number of ``predict`` calls."""

    states: Tensor
    sides: Tensor  # [n]: -1 for an observation that is mirrored, and otherwise 1
    opinions: list[tuple[Member, Any]]
    ranges: Tensor | None  # as in ``Prediction``
    marked: Tensor | None  # [n, columns, RANGE_BINS]: the floor finder's log-odds, if there is one


class Model(nn.Module):
    def __init__(self, model: ModelConfig, observation: ObservationConfig, step_s: float) -> None:
        super().__init__()
        self.config, self._is_grey = model, observation.has_camera and not observation.colour
        self._heads = heads_for(model, model.cues)
        self.motion = Motion(model, step_s)
        self.members = nn.ModuleList(
            Member(model, observation, self._heads) for _ in range(model.members)
        )
        self.marked = MarkedRanges() if model.encoder == "pretrained" else None
        self._columns = working_size(observation.height, observation.width)[1]
        self._follow_calibration()
        self.register_load_state_dict_post_hook(_after_loading)  # type: ignore[no-untyped-call]

    @property
    def device(self) -> torch.device:
        return self.motion.constants.device

    @property
    def calibration(self) -> Calibration | None:
        """Return what the range encoder goes by. The other encoders have none."""
        encoder = self.members[0].encoder
        return encoder.calibration if isinstance(encoder, RangeEncoder) else None

    def calibrate(self, calibration: Calibration) -> None:
        for encoder in self.modules():
            if isinstance(encoder, RangeEncoder):
                encoder.calibrate(calibration)
        self._follow_calibration()

    def _follow_calibration(self) -> None:
        if self.marked and self.calibration:
            self.marked.follow(self.calibration, self._columns)

    @property
    def scan_encoders(self) -> list[ScanEncoder]:
        """Return those of a model with no camera. They hold its steering, as it was measured."""
        return [
            member.encoder for member in self.members if isinstance(member.encoder, ScanEncoder)
        ]

    @property
    def trim_rad(self) -> float:
        measured = self.calibration or next(iter(self.scan_encoders), None)
        return measured.steering.trim_rad if measured else 0.0

    def see(
        self,
        inputs: InputTensors,
        dropout_samples: int = 0,
        generator: torch.Generator | None = None,
    ) -> Sight:
        """Encode a batch of observations, shaped as ``Windows.inputs`` are.

        Each member has one opinion without dropout, or else one for each sample.
        """
        states = inputs["state"]
        if self._is_grey:
            inputs = {**inputs, "image": in_grey(inputs["image"])}
        if self.marked:
            inputs = {**inputs, MARKED: self.marked(inputs["image"][:, -1], sides_of(inputs))}
        keep = 1 - self.config.dropout
        opinions = []
        for member in self.members:
            assert isinstance(member, Member)
            samples = [features := member.encoder.look(inputs)]
            if dropout_samples:
                shape = dropout_samples, len(features), 1, features.shape[2]
                draws = torch.rand(shape, generator=generator, device=features.device)
                samples = [features * mask for mask in (draws < keep).to(features) / keep]
            for kept in samples:
                opinions.append((member, member.encoder.scene(kept, inputs)))
        ranges = torch.stack([scene.ranges for _, scene in opinions]) if self.calibration else None
        return Sight(states, sides_of(inputs), opinions, ranges, inputs.get(MARKED))

    def predict(self, sight: Sight, actions: Tensor) -> Prediction:
        """Predict what follows ``actions``: [n, candidates, horizon, (steer_rad, speed_mps)]."""
        track = self.motion(sight.states, actions, self.trim_rad * sight.sides)
        answers = [member(scene, actions, track) for member, scene in sight.opinions]
        crash, outputs = (torch.stack(parts) for parts in zip(*answers, strict=True))
        heads = dict(zip(self._heads, outputs.unbind(-1), strict=True))
        cues = {
            "collision": logsigmoid(-crash).cumsum(-1),
            "takeover": logsigmoid(-heads["takeover"]).cumsum(-1),
            "speed": track.speed_mps.expand_as(crash),
            "heading": track.heading_rad.expand_as(crash),
        }
        for name, cue in self.config.cues.items():
            cues[name] = logsigmoid(-heads[name]) if cue.loss == "cross_entropy" else heads[name]
        value = logsigmoid(-heads[VALUE][..., -1]) if VALUE in heads else None
        return Prediction(cues, value, track, sight.ranges)

    def danger(self, prediction: Prediction) -> Tensor:
        """Return the discounted chance of a crash, weighted over the horizon.

        It is [opinions, n, candidates]. With the ``final`` weighting and a terminal value, it is
        minus the Q-value of a reward of -1 for a crash.
        """
        within, beyond = self.dangers(prediction)
        return within + beyond

    def dangers(self, prediction: Prediction) -> tuple[Tensor, Tensor]:
        """Return the parts of the danger that lie within the horizon and beyond it."""
        crashed = chance(prediction.cues["collision"])
        config = self.config
        steps = torch.arange(crashed.shape[-1], device=self.device)
        weights = {
            "mean": torch.ones_like(steps).float(),
            "final": (steps == steps[-1]).float(),
            "exponential": config.horizon_decay**steps,
        }[config.horizon_weighting]
        weights = weights / weights.sum()
        discounts = config.discount**steps
        in_step = crashed.diff(dim=-1, prepend=torch.zeros_like(crashed[..., :1]))
        danger = (in_step * discounts).cumsum(-1) @ weights
        if prediction.value is None:
            return danger, torch.zeros_like(danger)
        beyond = (1 - crashed[..., -1]) * discounts[-1] * chance(prediction.value)
        return danger, weights[-1] * beyond

    def start_from(self, other: "Model") -> None:
        """Copy another model's weights, but keep each first guess that differs from its own."""
        guessed = {
            "wheelbase_m": [self.motion.constants.data[:1]],
            "delay_s": [self.motion.constants.data[1:2]],
            "view_deg": [
                e.constants.data[:1] for e in self.modules() if isinstance(e, GridEncoder)
            ],
        }
        changed = {k for k in guessed if getattr(self.config, k) != getattr(other.config, k)}
        kept = [(weight, weight.clone()) for key in changed for weight in guessed[key]]
        own, weights = self.calibration, other.state_dict()
        for key, weight in weights.items():
            if key.endswith("convolutions.0.weight") and other._is_grey and not self._is_grey:
                shares = weight.new_tensor(LUMA)[:, None, None]
                weights[key] = (weight[:, :, None] * shares).flatten(1, 2)
        self.take(weights, other.config.cues)
        for weight, guess in kept:
            weight.copy_(guess)
        if own and (theirs := other.calibration):
            view = own.view if "view_deg" in changed else theirs.view
            steering = own.steering if changed - {"view_deg"} else theirs.steering
            # This may be another camera, so the first drives measure it again.
            self.calibrate(Calibration(view, steering, steps=0))
        for encoder in self.scan_encoders:
            encoder.calibrate(encoder.steering, steps=0)

    def take(self, weights: dict[str, Tensor], cues: Iterable[str]) -> None:
        """Load the weights of a model that had ``cues``. The head of a new cue stays as it is."""
        theirs = heads_for(self.config, cues)
        own = self.state_dict()
        # Only a model with a labeller's cue reads the floor.
        weights = {key: w for key, w in weights.items() if key in own or ".floor." not in key}
        for key, ours in own.items():
            if ".floor." in key:
                weights.setdefault(key, ours)
            if ".heads." in key and key in weights and len(weights[key]) == len(theirs):
                rows = dict(zip(self._heads, ours, strict=True))
                rows |= zip(theirs, weights[key].to(ours), strict=True)
                weights[key] = torch.stack([rows[name] for name in self._heads])
        self.load_state_dict(weights)


def _after_loading(model: Model, _: object) -> None:
    model._follow_calibration()
