"""From the floor finder's marks in a frame to what they say of the range in each direction."""

import numpy as np

from rc_car_rl.core.calibration import Calibration
from rc_car_rl.core.view import FAR_EDGES_M, MARKS_SIZE, Values, View
from rc_car_rl.inference.floor_finder import FloorFinder
from rc_car_rl.inference.layers import read_between, softplus
from rc_car_rl.inference.weights import Weights

# Until the camera is measured, its tilt comes from the horizon that the finder sees among these.
HORIZONS = np.linspace(-0.7, 0.2, 10, dtype=np.float32)
# A usual camera's horizon counts as one more sighting. None is surer than real pictures allow.
USUAL_HORIZON, USUAL_WEIGHT, LEAST_VARIANCE = -0.22, 100.0, 0.06**2
# The log-odds of a bin stay within these, so that the car's own learning can overrule them.
LEAST_HAZARD, MOST_HAZARD = 5e-4, 6.0


def floor_places(view: View, columns: int) -> Values:
    """Return where the floor at each bin's far edge is in the frame: [columns, bins, 2]."""
    return view.strip(columns, view.height_m / FAR_EDGES_M).swapaxes(0, 1).astype(np.float32)


def places_by_horizon(calibration: Calibration, columns: int) -> Values:
    """Return ``floor_places`` for each of ``HORIZONS``, or the one of a measured camera.

    They are in the frame as it is once its rows are upright.
    """
    view = calibration.view
    views = [view] if calibration.steps else map(view.with_horizon, HORIZONS.tolist())
    places = np.stack([floor_places(each, columns) for each in views])
    return np.asarray(places * (1, view.down_sign), np.float32)


def horizons_of(sightings: Values) -> Values:
    """Return the horizon that each car's sightings [..., 2] come to."""
    sums, weights = np.moveaxis(sightings, -1, 0)
    horizons = (sums + USUAL_HORIZON * USUAL_WEIGHT) / (weights + USUAL_WEIGHT)
    return np.asarray(horizons.clip(HORIZONS[0], HORIZONS[-1]))


def marks_at(marks: Values, places: Values) -> Values:
    """Read marks [n, *MARKS_SIZE] at places [n or 1, columns, rows, 2] in their frames."""
    rows, columns = MARKS_SIZE
    flat = places.reshape(len(places), -1, 2) + 0.5
    read = read_between(marks, flat[..., 1] * rows - 0.5, flat[..., 0] * columns - 0.5)
    return read.reshape(-1, *places.shape[1:3])


class MarkedRanges:
    def __init__(self, weights: Weights, calibration: Calibration, columns: int) -> None:
        self._finder = FloorFinder(weights / "finder")
        self._upright = slice(None, None, int(calibration.view.down_sign))
        self._places = places_by_horizon(calibration, columns)

    def __call__(self, frames: Values, sightings: Values | None) -> tuple[Values, Values]:
        """Return the log-odds [n, columns, bins] of a thing in each bin, and the new sightings.

        ``sightings`` [n, 2] add up the horizons that were seen, times their weights, and those.
        """
        marks, horizons, spreads = self._finder(frames[:, self._upright])
        weights = 1 / (spreads * spreads + LEAST_VARIANCE)
        newest = np.column_stack((horizons * weights, weights))
        sightings = newest if sightings is None else newest + sightings
        places = self._places
        if len(places) > 1:
            horizons = horizons_of(sightings)
            shares = (1 - abs(horizons[:, None] - HORIZONS) / (HORIZONS[1] - HORIZONS[0])).clip(0)
            places = np.tensordot(shares.astype(np.float32), places, 1)
        # A hazard is minus the log of the chance that a bin is clear, if the floor is up to it.
        hazards = np.diff(softplus(marks_at(marks, places)), prepend=np.float32(0))
        return np.log(np.expm1(hazards.clip(0, MOST_HAZARD) + LEAST_HAZARD)), sightings
