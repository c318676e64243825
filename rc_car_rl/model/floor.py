"""What a model reads off the floor for a labeller's cue."""

from typing import Any

import torch
from torch import Tensor, nn

from rc_car_rl.core.config.learning import ModelConfig
from rc_car_rl.model.grid import DEPTHS, share_of_range
from rc_car_rl.model.motion import Track

# The camera would look at these places from a later pose, in metres ahead and to the left.
_PROBES_M = (0.0, 0.0), (0.35, -0.25), (0.35, 0.25), (0.8, -0.5), (0.8, 0.0), (0.8, 0.5)
_MARKS = 3


class Floor(nn.Module):
    """Learned marks on the floor for labellers' cues, read where each pose would look.

    A labeller judges the frame that the car will see there, much of which it sees from here.
    """

    _probes_m: Tensor

    def __init__(self, model: ModelConfig) -> None:
        super().__init__()
        self.register_buffer("_probes_m", torch.tensor(_PROBES_M), persistent=False)
        self.marks = nn.Linear(model.hidden, _MARKS * DEPTHS)
        self.mix = nn.Linear(len(_PROBES_M) * (_MARKS + 1), model.hidden, bias=False)
        nn.init.zeros_(self.mix.weight)  # A trained model that takes on a cue then stays the same.

    def forward(self, encoder: Any, scene: Any, track: Track) -> Tensor:
        """Return [n, candidates, horizon, hidden]. One more mark says that a place is in view."""
        marks = self.marks(scene.columns).unflatten(2, (_MARKS, DEPTHS)).permute(0, 2, 3, 1)
        marks = torch.cat((marks, torch.ones_like(marks[:, :1])), 1)
        x_m, y_m = track.places(self._probes_m)
        across, depth_m = encoder.sight_lines(scene, x_m, y_m)
        places = torch.stack((across, (2 * share_of_range(depth_m) - 1) * (1 - 1 / DEPTHS)), -1)
        read = nn.functional.grid_sample(marks, places.flatten(1, 2), align_corners=False)
        mixed: Tensor = self.mix(read.permute(0, 2, 3, 1).reshape(*x_m.shape[:3], -1))
        return mixed
