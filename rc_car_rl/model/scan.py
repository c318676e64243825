"""The encoder of a car with no camera. Its ranges are given, so it learns only what they mean."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from rc_car_rl.core.config.learning import ModelConfig
from rc_car_rl.core.config.observation import ObservationConfig
from rc_car_rl.core.odometry import Steering
from rc_car_rl.core.sectors import RANGE, RETURN, SCAN_REACH_M, SECTOR_RAD, SECTORS
from rc_car_rl.model.inputs import InputTensors
from rc_car_rl.model.motion import PACE, Track

_COLUMNS, _PARTS = 40, 8  # that the sectors are gathered into, and those for the summary
# These are from the body's centre, which is where a scan is seen from.
_BUMPER_M = [(0.25, left_m) for left_m in (-0.14, -0.07, 0.0, 0.07, 0.14)]
_SOFT_M, _MOST_SOFTS = 0.1, 6.0
_USUAL_STEP_M = 0.3


class ScanScene(NamedTuple):
    summary: Tensor  # [n, hidden]
    columns: Tensor  # [n, columns, hidden], from the left of straight behind, clockwise
    ranges_m: Tensor  # [n, SECTORS]: to the nearest return in each sector or beside it


class ScanEncoder(nn.Module):
    measured: Tensor  # the fields of ``Steering``, and the steps that they were measured on
    _bumper_m: Tensor

    def __init__(self, model: ModelConfig, observation: ObservationConfig) -> None:
        super().__init__()
        features = model.frames * 2 * SECTORS // _COLUMNS
        self.column = nn.Sequential(nn.Linear(features, model.hidden), nn.ReLU(inplace=True))
        self.summary = nn.Linear(_PARTS * model.hidden, model.hidden)
        # These turn how far the bumper is past a return into a crash: a gain and a bias.
        self.constants = nn.Parameter(torch.tensor((1.0, -1.0)) / PACE)
        assert model.wheelbase_m
        self._centre_m = model.wheelbase_m / 2
        guess = Steering(1 / model.wheelbase_m, model.delay_s)
        self.register_buffer("measured", torch.tensor((*guess, 0)))
        bumper_m = torch.tensor(_BUMPER_M) + torch.tensor((self._centre_m, 0))
        self.register_buffer("_bumper_m", bumper_m, persistent=False)
        self._follow_measured()

    def calibrate(self, steering: Steering, steps: int) -> None:
        self.measured.copy_(torch.tensor((*steering, steps)))
        self._follow_measured()

    def look(self, inputs: InputTensors) -> Tensor:
        """Return the scans' features, as [n, columns, features]."""
        scans = inputs["scan"].roll(SECTORS // 2 - 1, 2).flip(2)
        ranges_m = scans[..., RANGE]
        both = torch.stack((scans[..., RETURN] / (ranges_m + 0.5), (ranges_m == 0).float()), -1)
        return both.transpose(1, 2).reshape(len(scans), _COLUMNS, -1)

    def scene(self, features: Tensor, inputs: InputTensors) -> ScanScene:
        columns, scan = self.column(features), inputs["scan"][:, -1]
        summary = self.summary(columns.unflatten(1, (_PARTS, -1)).mean(2).flatten(1))
        ranges_m = torch.where(scan[..., RETURN] > 0, scan[..., RANGE], SCAN_REACH_M)
        beside = torch.stack([ranges_m.roll(shift, 1) for shift in (-1, 0, 1)])
        return ScanScene(summary, columns, beside.amin(0))

    def crash_logits(self, scene: ScanScene, actions: Tensor, track: Track) -> Tensor:
        gain, bias = self.constants * PACE
        across, range_m = self.sight_lines(scene, *track.places(self._bumper_m))
        sectors = (-across * math.pi / SECTOR_RAD).round().long() % SECTORS
        past_m = range_m - scene.ranges_m.gather(1, sectors.flatten(1)).view(sectors.shape)
        logits: Tensor = gain * (past_m / _SOFT_M).clamp(-_MOST_SOFTS, _MOST_SOFTS / 3) + bias
        return logits.logsumexp(-1) + torch.log(track.step_m.clamp(min=0) / _USUAL_STEP_M + 1e-3)

    def sight_lines(self, scene: ScanScene, x_m: Tensor, y_m: Tensor) -> tuple[Tensor, Tensor]:
        """Return where places on the floor are across the columns, and their ranges."""
        ahead_m = x_m - self._centre_m
        return -torch.atan2(y_m, ahead_m) / math.pi, torch.hypot(ahead_m, y_m)

    def _follow_measured(self) -> None:
        *steering, steps = self.measured.tolist()
        self.steering, self.measured_steps = Steering(*steering), round(steps)

    def _load_from_state_dict(self, *arguments: Any, **options: Any) -> None:
        super()._load_from_state_dict(*arguments, **options)
        self._follow_measured()
