"""Where directions land in a frame."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rc_car_rl.core.calibration import Calibration
from rc_car_rl.core.odometry import Steering
from rc_car_rl.core.view import RANGE_BINS, RANGES_M, View, bin_of

SIGNS, SMALL = st.sampled_from((-1.0, 1.0)), st.floats(-0.05, 0.05)
VIEWS = st.builds(
    View.of_width,
    st.floats(40, 130),
    st.floats(-0.1, 1.1),
    aspect=st.floats(1.2, 2),
    centre_right=SMALL,
    centre_down=SMALL,
    tilt_rad=st.floats(-0.5, 0.8),
    pan_rad=SMALL,
    right_sign=SIGNS,
    down_sign=SIGNS,
)


@given(VIEWS)
def test_places_and_directions_undo_each_other(view):
    places = np.random.default_rng(0).uniform(-0.5, 0.5, (50, 2))
    directions = view.directions(places)
    np.testing.assert_allclose(np.linalg.norm(directions, axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(view.places(3 * directions), places, atol=1e-5)


@given(st.floats(20, 170), st.floats(0, 1.1))
def test_a_view_is_as_wide_as_it_was_asked_to_be(view_deg, bend):
    view = View.of_width(view_deg, bend)
    ahead, left, _ = view.directions(np.array((-0.5, 0.0)))
    assert 2 * math.degrees(math.atan2(left, ahead)) == pytest.approx(view_deg, abs=1e-3)
    assert 2 * math.degrees(view.half_view_rad) == pytest.approx(view_deg)


def test_a_camera_that_looks_down_has_its_horizon_high_and_the_signs_turn_the_frame():
    view, ahead_and_left = View.of_width(90, tilt_rad=0.2), np.array((1.0, 0.3, 0.0))
    right, down = view.places(ahead_and_left)
    assert right < 0 and down < 0
    assert view._replace(right_sign=-1).places(ahead_and_left).tolist() == [-right, down]
    assert view._replace(down_sign=-1).places(ahead_and_left).tolist() == [right, -down]


def test_each_column_of_a_strip_is_one_bearing():
    view = View.of_width(100, 0.3, tilt_rad=0.3)
    ahead, left, _ = np.moveaxis(view.directions(view.strip(8, np.array((0, 0.2, 0.5)))), -1, 0)
    np.testing.assert_allclose(np.arctan2(left, ahead), [view.bearings_rad(8)] * 3, atol=1e-5)


def test_each_range_is_in_the_middle_of_its_bin():
    np.testing.assert_allclose(bin_of(RANGES_M), np.arange(RANGE_BINS) + 0.5, atol=1e-4)


def test_a_calibration_comes_back_from_its_numbers():
    calibration = Calibration(View(*range(1, 13)), Steering(3, 0.1, 0.02, 0.01), 600)
    assert Calibration.of(calibration.numbers()) == calibration
