"""What the picture alone tells of a car."""

import math
from collections.abc import Callable
from itertools import count
from typing import Any

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from room import FRAME_S, Drive, Spoil, camera_only

from rc_car_rl.car.sight.camera_watch import FrameClock
from rc_car_rl.car.sight.crashes import PictureCrashes
from rc_car_rl.car.sight.measuring import measure_camera, motion_in
from rc_car_rl.car.sight.odometry import Glance
from rc_car_rl.car.sight.shift import Shift
from rc_car_rl.car.sight.sight import Sight
from rc_car_rl.core.car import to_ns

RNG = np.random.default_rng(0)


class Rig(Drive):
    def __init__(self, *changes: str, every: int = 1) -> None:
        super().__init__()
        self.sight, self.frames, self._every = Sight(camera_only(*changes)), 0, every
        self.alarms: list[float] = []
        self.run(0.2, 0.0)

    @property
    def now_s(self) -> float:
        return self.frames * FRAME_S

    def run(
        self,
        seconds: float,
        told_mps: float,
        steer_rad: float = 0.0,
        *,
        goes_mps: float | None = None,
        turns_rad: float | None = None,
        spoil: Spoil = lambda grey: grey,
    ) -> tuple[float, float]:
        for _ in range(round(seconds / FRAME_S)):
            self.sight.drive(steer_rad, told_mps, self.now_s)
            grey = self.frame(
                steer_rad if turns_rad is None else turns_rad,
                told_mps if goes_mps is None else goes_mps,
            )
            self.frames += 1
            if self.frames % self._every == 0:
                self.sight.see(np.ascontiguousarray(spoil(grey)), self.now_s)
            if self.sight.is_stuck or self.sight.is_jolted:
                self.alarms.append(self.now_s)
        return self.sight.reading(self.now_s)

    def weave(self, **others: Any) -> None:
        for seconds, steer_rad in ((0.4, 0.25), (0.8, -0.25), (0.4, 0.25)):
            self.run(seconds, 0.8, steer_rad, **others)


def moved(grey: Any, right: float = 0.0, down: float = 0.0, roll_deg: float = 0.0) -> Any:
    matrix = cv2.getRotationMatrix2D((64, 36), roll_deg, 1.0) + np.outer((right, down), (0, 0, 1))
    return cv2.warpAffine(grey, matrix, (128, 72), borderMode=cv2.BORDER_REFLECT)


def in_turn(change: Callable[[Any, int], Any]) -> Spoil:
    frames = count()
    return lambda grey: change(grey, next(frames))


def with_a_passer_by(grey: Any, frame: int) -> Any:
    for left in (4 * frame, 4 * frame + 14):  # two legs
        grey[:48, left : left + 9] = 25
    return grey


def test_the_speed_is_the_floors_and_not_the_commands_where_the_height_is_known() -> None:
    rig = Rig("camera.height_m=0.15", "camera.tilt_deg=0", "camera.view_deg=101")
    speed_mps, _ = rig.run(2.0, 1.0, goes_mps=0.65)
    assert speed_mps == pytest.approx(0.65, abs=0.1)
    assert not rig.alarms


@pytest.mark.parametrize(
    "spoil",
    [lambda grey: grey, lambda grey: grey[:, ::-1], lambda grey: grey[18:54, 32:96]],
    ids=["plain", "mirrored", "narrow"],
)
def test_the_heading_follows_the_car_through_a_lens_that_nobody_described(spoil: Spoil) -> None:
    rig = Rig()
    rig.weave(spoil=spoil)
    _, before_rad = rig.run(0.3, 0.8, spoil=spoil)
    yaw_rad = rig.body.pose[2]
    rig.run(1.0, 0.8, 0.1, turns_rad=0.16, spoil=spoil)
    _, after_rad = rig.run(0.6, 0.0, spoil=spoil)
    turned_rad = math.remainder(rig.body.pose[2] - yaw_rad, math.tau)
    assert after_rad - before_rad == pytest.approx(turned_rad, rel=0.25)


@pytest.mark.parametrize("every", [1, 5])
def test_a_car_that_is_held_while_its_picture_shakes_is_stuck_and_reads_no_speed(
    every: int,
) -> None:
    rig = Rig(every=every)
    rig.weave()
    assert not rig.alarms
    rig.body.simulator.restore(rig.body.pose, 0.0, 0.0)  # type: ignore[attr-defined]
    stopped_s, shake = rig.now_s, np.random.default_rng(1)
    speed_mps, _ = rig.run(
        1.0, 0.8, goes_mps=0.0, spoil=lambda g: moved(g, *shake.normal(0, 0.7, 2))
    )
    assert rig.alarms[0] - stopped_s <= (0.75 if every == 1 else 1.0)
    assert speed_mps == 0


def test_a_car_that_slides_on_slowly_is_stuck() -> None:
    rig = Rig()
    rig.run(2.0, 1.0)
    rig.run(0.75, 1.0, goes_mps=0.2)
    assert rig.sight.is_stuck


def test_a_turn_that_the_steering_did_not_ask_for_is_a_jolt() -> None:
    rig = Rig()
    rig.weave()
    rig.run(1.5, 0.8)
    assert not rig.alarms
    rig.run(0.4, 0.8, turns_rad=0.4)
    assert rig.alarms


def test_a_car_that_is_slow_to_start_gets_stuck_s() -> None:
    rig = Rig()
    rig.run(0.8, 0.8, goes_mps=0.0)
    assert not rig.alarms
    rig.run(0.6, 0.8, goes_mps=0.0)
    assert rig.alarms


def test_a_car_whose_esc_pauses_reads_no_reverse_until_it_backs_up() -> None:
    rig = Rig()
    rig.run(1.0, 0.5)
    rig.run(0.25, 0.0)
    assert rig.run(0.25, -0.5, goes_mps=0.0)[0] == 0
    assert rig.run(0.3, -0.5)[0] < -0.3


def test_flickering_exposure_and_blur_are_no_crash() -> None:
    rig = Rig()
    rig.weave(spoil=in_turn(lambda g, n: cv2.blur(g, (5, 1)) // (1 + n // 3 % 2)))
    assert not (rig.alarms or rig.sight.is_blind(rig.now_s))


def test_a_passer_by_moves_no_standing_car_and_hides_no_crash() -> None:
    rig = Rig()
    assert rig.run(1.2, 0.0, spoil=in_turn(with_a_passer_by)) == (0, 0)
    assert not rig.sight.handling.is_lifted
    rig.run(1.5, 0.8)
    assert not rig.alarms
    rig.run(0.75, 0.8, goes_mps=0.0, spoil=in_turn(with_a_passer_by))
    assert rig.alarms


@pytest.mark.parametrize("level", [5, 120], ids=["dark", "covered"])
def test_a_picture_that_goes_at_once_blinds_the_car_and_is_no_crash(level: int) -> None:
    rig = Rig()
    rig.run(1.0, 0.8)
    speed_mps, _ = rig.run(
        0.5, 0.8, spoil=lambda g: RNG.normal(level, 1.5, g.shape).clip(0).astype("u1")
    )
    assert rig.sight.is_blind(rig.now_s)
    assert (speed_mps, rig.alarms) == (0, [])
    rig.run(0.2, 0.0)
    assert not rig.sight.is_blind(rig.now_s)


@pytest.mark.parametrize("degrees_a_frame", [180, 15])
def test_a_car_that_rolls_over_is_flipped_until_it_is_put_back(degrees_a_frame: int) -> None:
    rig = Rig()
    rig.run(1.0, 0.8)
    rolled = in_turn(lambda grey, n: moved(grey, roll_deg=min(degrees_a_frame * (n + 1), 180)))
    rig.run(1.5, 0.0, spoil=rolled)
    assert rig.sight.handling.is_flipped
    rig.run(0.3, 0.0)
    assert not rig.sight.handling.is_flipped


@pytest.mark.parametrize("top_deg, lies", [(180, 20), (100, 0)], ids=["flipped", "tipped"])
def test_rolling_a_car_back_is_no_new_flip(top_deg: int, lies: int) -> None:
    rig, over = Rig(), np.arange(0, top_deg + 1, 10)
    degrees = [*over, *[top_deg] * lies, *over[::-1], *[0] * 20]
    rig.run(len(degrees) * FRAME_S, 0.0, spoil=in_turn(lambda g, n: moved(g, roll_deg=degrees[n])))
    assert not rig.sight.handling.is_flipped


def test_a_picture_that_fades_to_dark_is_a_crash_that_the_car_may_back_away_from() -> None:
    rig = Rig()
    rig.run(1.0, 0.8)
    fading = in_turn(lambda grey, n: (grey * max(1 - n / 10, 0.04)).astype("u1"))
    rig.run(0.7, 0.8, spoil=fading)
    assert rig.sight.is_stuck
    rig.run(0.3, -0.5, spoil=fading)
    assert not rig.sight.is_blind(rig.now_s)
    rig.run(0.1, 0.8, spoil=fading)
    assert rig.sight.is_blind(rig.now_s)


@pytest.mark.parametrize("every", [1, 4])
def test_the_cars_own_nose_does_not_say_that_it_stands_in_a_faint_room(every: int) -> None:
    nose = np.random.default_rng(0).integers(20, 230, (3, 16)).repeat(8, 0).repeat(8, 1)[-12:]

    def with_nose(contrast: float) -> Spoil:
        return lambda g: np.vstack((120 + (g[:-12] - 120.0) * contrast, nose)).astype("u1")

    rig = Rig(every=every)
    rig.run(2.0, 0.8, spoil=with_nose(1.0))
    rig.run(1.2, 0.8, spoil=with_nose(0.05))
    assert not rig.sight.crashes.still_s


def test_a_standing_car_that_is_raised_is_lifted_until_it_rests() -> None:
    rig = Rig()
    rig.run(0.5, 0.0)
    rig.run(0.6, 0.0, spoil=in_turn(lambda grey, n: moved(grey, down=n)))
    assert rig.sight.handling.is_lifted
    rig.run(2.5, 0.0, spoil=lambda grey: moved(grey, down=11))
    assert not rig.sight.handling.is_lifted


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    st.tuples(st.integers(1, 200), st.integers(1, 200)),
    st.lists(st.tuples(st.floats(0, 0.7), st.floats(-2, 2), st.integers(0, 255)), max_size=8),
)
def test_any_frames_give_a_finite_reading(shape: tuple[int, int], shots: list[Any]) -> None:
    sight, now_s = Sight(camera_only()), 0.0
    for gap_s, speed_mps, most in shots:
        sight.drive(0.3, speed_mps, now_s)
        grey = np.random.default_rng(most // 64).integers(most + 1, size=shape, dtype=np.uint8)
        sight.see(grey, now_s := now_s + gap_s)
        assert np.isfinite(sight.reading(now_s)).all()


@settings(max_examples=30, derandomize=True)
@given(
    st.sampled_from([0, 7, 1_700_000_000]), st.lists(st.floats(0, 0.04), min_size=20, max_size=40)
)
def test_frames_are_spaced_by_stamps_on_any_clock_or_else_by_arrival(
    start_s: int, queues_s: list[float]
) -> None:
    clock = FrameClock(0.3)
    arrivals_ns = [to_ns(100 + n * FRAME_S + late_s) for n, late_s in enumerate([0.0, *queues_s])]
    stamps_ns = [start_s and to_ns(start_s) + n * to_ns(FRAME_S) for n in range(len(arrivals_ns))]
    times_ns = list(map(clock.time_ns, stamps_ns, arrivals_ns))
    assert (np.array(times_ns) <= arrivals_ns).all()
    if start_s:
        assert np.diff(times_ns) == pytest.approx(to_ns(FRAME_S), abs=to_ns(0.005))
    else:
        assert times_ns == arrivals_ns


def test_slow_moves_measure_the_camera_and_then_the_car() -> None:
    drive = Drive()
    moves = [(steer, speed) for steer in (0.0, 0.4, -0.4) for speed in (0.5, -0.5)]
    steers_rad, speeds_mps = np.repeat(moves, 34, axis=0).T
    frames = list(map(drive.frame, steers_rad, speeds_mps))
    times_s = FRAME_S * np.arange(len(frames))
    camera = measure_camera(frames, times_s, -steers_rad, -speeds_mps, 0.33)
    assert camera.view_deg == pytest.approx(100, rel=0.15)
    assert camera.tilt_deg == pytest.approx(0, abs=4)
    assert not camera.upside_down
    speed_mps, yaw_rad_s = np.nanmedian(motion_in(frames[85:100], times_s[85:100], camera.view), 1)
    assert (speed_mps, yaw_rad_s) == pytest.approx((0.5, 0.64), rel=0.2)


def test_a_drive_in_the_dark_leaves_every_value_of_the_camera_in_doubt() -> None:
    frames, ones = [np.zeros((72, 128), np.uint8)] * 60, np.ones(60)
    camera = measure_camera(frames, FRAME_S * ones.cumsum(), 0.4 * ones, ones, 0.33)
    assert set(camera.doubts) == {"view_deg", "tilt_deg", "height_m", "upside_down"}


@pytest.mark.parametrize(
    ("closings", "is_stuck"), [((0.01, -0.01, -0.004), True), ((0.01, 0.02, -0.004), False)]
)
def test_a_faint_picture_is_stuck_only_where_it_shows_no_advance(closings, is_stuck) -> None:
    def glance(closing: float, followed: float) -> Glance:
        shift = Shift(0.0, 0.0, 0.0, closing, 0.001, closing, closing, 0.0)
        return Glance(0.05, 0.025, shift, True, followed, 0.0, None, False, 0.0, np.zeros(9))

    crashes = PictureCrashes(1.0)
    for each in [glance(0.02, 0.9)] * 20 + [glance(closing, 0.4) for closing in closings] * 8:
        crashes.take(each, 0.01)
    assert crashes.is_stuck == is_stuck
