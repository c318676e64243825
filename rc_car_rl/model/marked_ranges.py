"""From the floor finder's marks in a frame to what they say of the range in each direction.

Crashes and parallax never change the finder. From those, the range encoder learns what to add.
"""

import torch
from torch import Tensor, nn

from rc_car_rl.core.calibration import Calibration
from rc_car_rl.inference.marked_ranges import (
    HORIZONS,
    LEAST_HAZARD,
    LEAST_VARIANCE,
    MOST_HAZARD,
    USUAL_HORIZON,
    USUAL_WEIGHT,
    places_by_horizon,
)
from rc_car_rl.model.floor_finder import FloorFinder


class MarkedRanges(nn.Module):
    _places: Tensor
    _horizons: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.finder = FloorFinder()
        self.register_buffer("_places", torch.empty(0), persistent=False)
        self.register_buffer("_horizons", torch.tensor(HORIZONS), persistent=False)

    def follow(self, calibration: Calibration, columns: int) -> None:
        self._is_upside_down = calibration.view.down_sign < 0
        self._places = self._places.new_tensor(places_by_horizon(calibration, columns))

    @torch.no_grad()
    def forward(self, frames: Tensor, sides: Tensor) -> Tensor:
        """Return the log-odds [n, columns, bins] of a thing in each bin, by that frame alone."""
        marks, horizons, spreads = self.finder(frames.flip(1) if self._is_upside_down else frames)
        places = self._places
        if len(places) > 1:
            first, second, *_, last = HORIZONS.tolist()
            trust = 1 / (1 + USUAL_WEIGHT * (spreads * spreads + LEAST_VARIANCE))
            horizons = (USUAL_HORIZON + trust * (horizons - USUAL_HORIZON)).clamp(first, last)
            shares = (1 - (horizons[:, None] - self._horizons).abs() / (second - first)).relu()
            places = torch.tensordot(shares, self._places, 1)
        across, down = places.unbind(-1)
        mirrored = torch.stack((-across, down), -1).flip(1)
        places = torch.where(sides[:, None, None, None] < 0, mirrored, places)
        read = nn.functional.grid_sample(
            marks[:, None], 2 * places, padding_mode="border", align_corners=False
        )
        blocked = nn.functional.softplus(read[:, 0])
        rises = blocked - nn.functional.pad(blocked[..., :-1], (1, 0))
        return torch.log(torch.expm1(rises.clamp(0.0, MOST_HAZARD) + LEAST_HAZARD))
