"""The model as a ``Predictor``: recent frames and sequences of actions in, each cue out."""

from collections.abc import Iterable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from rc_car_rl.core.config.learning import VALUE, ModelConfig
from rc_car_rl.core.observation import Inputs
from rc_car_rl.core.odometry import Steering
from rc_car_rl.core.view import Values, working_size
from rc_car_rl.inference.dense import DenseEncoder
from rc_car_rl.inference.floor import Floor
from rc_car_rl.inference.grid import GridEncoder
from rc_car_rl.inference.inputs import STEER_SCALE_RAD, in_grey
from rc_car_rl.inference.layers import Linear, relu, running_sums, sigmoid, softplus
from rc_car_rl.inference.marked_ranges import MarkedRanges
from rc_car_rl.inference.motion import Motion, Track
from rc_car_rl.inference.ranges import MARKED, RangeEncoder
from rc_car_rl.inference.scan import ScanEncoder
from rc_car_rl.inference.weights import Weights
from rc_car_rl.policy.file_info import PolicyInfo
from rc_car_rl.policy.predictor import SIGHTINGS, Seen
from rc_car_rl.policy.sequences import Sequences
from rc_car_rl.policy.task import Outlook

FIRST_LOGITS = {"takeover": -8.0, VALUE: -2.0}
_ENCODERS: dict[str | None, Any] = {
    "range": RangeEncoder,
    "pretrained": RangeEncoder,
    "grid": GridEncoder,
    "dense": DenseEncoder,
}


def heads_for(model: ModelConfig, cues: Iterable[str]) -> list[str]:
    heads = ["takeover", *sorted(cues)]
    return [*heads, VALUE] if model.terminal_value else heads


class Member:
    def __init__(self, weights: Weights, info: PolicyInfo, heads: list[str]) -> None:
        model = info.model
        kind = _ENCODERS[model.encoder] if info.observation.has_camera else ScanEncoder
        self.encoder = kind(weights / "encoder", model, info.observation)
        steps = Linear(weights / "steps.0", 7, model.hidden)
        self._steps = np.vstack((steps.weight, steps.bias))
        self._heads = weights.take("heads.weight", len(heads), model.hidden).T
        untrained = [FIRST_LOGITS.get(name, 0.0) for name in heads]
        self._biases = weights.take("heads.bias", len(heads), untrained=untrained)
        has_floor = model.cues and model.encoder != "dense"
        self._floor = Floor(weights / "floor", model) if has_floor else None

    def __call__(self, scene: Any, actions: Values, track: Track) -> tuple[Values, Values]:
        """Return the log-odds of a crash in each step, and the heads' outputs on a last axis."""
        crash = self.encoder.crash_logits(scene, actions, track)
        pose = track.x_m / 2, track.y_m, np.sin(track.heading_rad), np.cos(track.heading_rad)
        scaled = actions[..., 0] / STEER_SCALE_RAD, actions[..., 1] - 1
        facts = np.array((*pose, sigmoid(crash), *scaled, np.ones_like(crash)))
        steps = facts.reshape(len(facts), -1).T @ self._steps
        steps = steps.reshape(len(crash), -1, steps.shape[-1])
        if self._floor:
            steps += self._floor(self.encoder, scene, track)
        outputs = relu(steps) @ ((1 + scene.summary[..., None]) * self._heads)
        return crash, outputs.reshape(*crash.shape, -1) + self._biases


class Model:
    def __init__(self, weights: Weights, info: PolicyInfo) -> None:
        self.info, model = info, info.model
        self._heads = heads_for(model, model.cues)
        self.motion = Motion(weights / "motion", model, info.step_s)
        self.members = [
            Member(weights / "members" / index, info, self._heads) for index in range(model.members)
        ]
        self.takes_any_horizon = model.takes_any_horizon
        encoder, learned = self.members[0].encoder, self.motion.learned()
        self.view = encoder.calibration.view if isinstance(encoder, RangeEncoder) else None
        self._marked = None
        if model.encoder == "pretrained" and isinstance(encoder, RangeEncoder):
            columns = working_size(info.observation.height, info.observation.width)[1]
            self._marked = MarkedRanges(weights / "marked", encoder.calibration, columns)
        self.is_measured = isinstance(encoder, RangeEncoder) and encoder.calibration.steps > 0
        has_trim = isinstance(encoder, RangeEncoder | ScanEncoder)
        trim_rad = encoder.steering.trim_rad if has_trim else 0.0
        self.steering = Steering(learned["turn_per_m"], learned["delay_s"], trim_rad)

    def see(self, inputs: Inputs, dropout_samples: int = 0, seed: int = 0) -> Seen:
        observation, keep = self.info.observation, 1 - self.info.model.dropout
        if observation.has_camera and not observation.colour:
            inputs = {**inputs, "image": in_grey(inputs["image"])}
        sightings = None
        if self._marked:
            marked, sightings = self._marked(inputs["image"][:, -1], inputs.get(SIGHTINGS))
            inputs = {**inputs, MARKED: marked}
        rng = np.random.default_rng(seed) if dropout_samples else None
        opinions: list[tuple[Member, Any]] = []
        for member in self.members:
            samples = [features := member.encoder.look(inputs)]
            if rng:
                draws = rng.random((dropout_samples, len(features), 1, features.shape[2]))
                samples = [features * mask for mask in (draws < keep).astype(np.float32) / keep]
            opinions += [(member, member.encoder.scene(kept, inputs)) for kept in samples]
        ranges = _mean([np.exp(scene.ranges) for _, scene in opinions]) if self.view else None
        return Seen(partial(self._foresee, inputs["state"], opinions), ranges, sightings)

    def _foresee(
        self, states: Values, opinions: list[tuple[Member, Any]], tried: Sequences
    ) -> Outlook:
        model = self.info.model
        track = self.motion(states, tried, self.steering.trim_rad)
        weights, last_weight = _horizon_weights(
            model.horizon_weighting, model.horizon_decay, model.discount, tried.shape[2]
        )
        said: list[dict[str, Values]] = []
        dangers, beyond = [], []
        for member, scene in opinions:
            crash, outputs = member(scene, tried, track)
            heads = {name: outputs[..., index] for index, name in enumerate(self._heads)}
            cues = {"collision": _by_then(crash), "takeover": _by_then(heads["takeover"])}
            for name, cue in model.cues.items():
                cues[name] = sigmoid(heads[name]) if cue.loss == "cross_entropy" else heads[name]
            said.append(cues)
            value = sigmoid(heads[VALUE][..., -1]) if VALUE in heads else 0.0
            beyond.append(last_weight * (1 - cues["collision"][..., -1]) * value)
            dangers.append(cues["collision"] @ weights + beyond[-1])
        cues = {name: _mean([cues[name] for cues in said]) for name in said[0]}
        cues |= {"speed": track.speed_mps, "heading": track.heading_rad}
        return Outlook(np.array(dangers), cues, np.stack(track[:2], -1), _mean(beyond))


def _by_then(logits: Values) -> Values:
    """Return the chance that a thing has happened by each step, from its log-odds in each."""
    return np.asarray(-np.expm1(-running_sums(softplus(logits))))


def _mean(opinions: list[Values]) -> Values:
    return np.asarray(np.mean(opinions, 0)) if len(opinions) > 1 else opinions[0]


@lru_cache(maxsize=16)
def _horizon_weights(
    weighting: str, decay: float, discount: float, horizon: int
) -> tuple[Values, float]:
    """Return what each step's chance of having crashed adds to the danger, and a later crash's."""
    steps = np.arange(horizon)
    weights = {"mean": steps >= 0, "final": steps == steps[-1], "exponential": decay**steps}
    shares = weights[weighting] / weights[weighting].sum()
    # A crash in a step counts for that step and for each after it.
    in_step = discount**steps * shares[::-1].cumsum()[::-1]
    return -np.diff(in_step, append=0).astype(np.float32), float(in_step[-1])
