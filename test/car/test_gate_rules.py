"""Takes each of the gate's rules out in turn, and sees a test fail without it."""

import inspect
import textwrap
from functools import partial

import pytest

import test_gate as basic
import test_gate_latch as latch
import test_lift as lift
import test_pad as pad
import test_stock as stock
import test_throttle as throttle
from rc_car_rl.car.gate import Gate
from rc_car_rl.car.latch import Latch
from rc_car_rl.car.lift import LiftDetector
from rc_car_rl.car.requests import Requests
from rc_car_rl.car.reverse_limit import ReverseLimit
from rc_car_rl.car.stock import StockTeleop
from rc_car_rl.car.switches import Switches
from rc_car_rl.car.throttle import Throttle
from rc_car_rl.car.watch import Watch
from rc_car_rl.core.car import Command
from rig import BACK

outlasts = partial(partial, latch.test_a_fault_that_stops_the_car_for_over_two_seconds_disarms)
invalid = partial(partial, basic.test_nonsense_and_what_is_out_of_range_are_a_stop)
reverse = partial(partial, basic.test_the_reverse_after_a_collision_is_bounded_pauses_and_all)

# By rule: its method, the words that are taken out, what replaces them, and the test that fails.
RULES = {
    "disarmed": (
        (Switches, "stop_reasons", "[reasons.DISARMED]", "[]"),
        basic.test_a_disarmed_gate_passes_nothing_until_it_is_armed,
    ),
    "an e-stop refuses arming": (
        (Switches, "arm", "not self.estopped", "True"),
        basic.test_an_estop_holds_until_it_is_released_and_the_gate_is_armed_again,
    ),
    "an e-stop disarms": (
        (Switches, "estop", "False, True", "self.armed, True"),
        basic.test_an_estop_holds_until_it_is_released_and_the_gate_is_armed_again,
    ),
    "silent joystick": (
        (Switches, "stop_reasons", "found.append(reasons.SILENT_JOYSTICK)", "pass"),
        outlasts("silent joystick"),
    ),
    "deadman": (
        (Switches, "stop_reasons", "found.append(reasons.DEADMAN)", "pass"),
        basic.test_the_car_drives_only_while_the_deadman_is_held,
    ),
    "stale command": (
        (Gate, "_request_reasons", "now_ns >= self.expires_ns", "False"),
        basic.test_a_command_passes_until_it_is_stale,
    ),
    "steering in range": (
        (Gate, "_request_reasons", "abs(steer_rad) <=", "0 <="),
        invalid(Command(0.41, 1)),
    ),
    "motor in range": (
        (Gate, "_request_reasons", "abs(motor) <= 1", "True"),
        invalid(Command(0, None, -1.01)),
    ),
    "speed in range": (
        (Gate, "_request_reasons", "abs(speed_mps or 0.0)", "0"),
        invalid(Command(0, 21)),
    ),
    "speed in range in reverse": (
        (Gate, "_request_reasons", "abs(speed_mps or 0.0)", "(speed_mps or 0.0)"),
        invalid(Command(0, -21)),
    ),
    "old request": (
        (Requests, "hear", "abs(request_age_s(request, system_ns))", "0"),
        partial(latch.test_an_old_request_moves_nothing_and_the_note_says_why, 99),
    ),
    "stale sensor": (
        (Gate, "_car_faults", "for key in stale", "for key in ()"),
        partial(basic.test_a_stale_sensor_stops_the_car_until_it_is_back, "rccar", "speed"),
    ),
    "old frame": (
        (Watch, "stale", "if self.frame_delay_s and", "if False and"),
        partial(latch.test_frames_that_are_old_when_they_arrive_are_a_stale_camera, "rccar"),
    ),
    "locked": (
        (Gate, "_car_faults", "self.watch.is_locked", "False"),
        basic.test_a_locked_car_gets_no_command_to_leap_off_with,
    ),
    "flip": (
        (Gate, "hazards", "FLIP: flipped", "FLIP: False"),
        partial(latch.test_a_righted_car_stays_still_in_the_hands_that_hold_it, "rccar"),
    ),
    "a flip between passes": (
        (Gate, "_disarm_if_due", "hits & FLIPS", "False"),
        latch.test_a_roll_that_ends_on_the_wheels_between_two_passes_disarms_too,
    ),
    "tilted": (
        (LiftDetector, "is_felt", "self._tilted_s >= needed_s", "False"),
        partial(lift.test_a_car_that_is_held_nose_up_stops_and_a_knock_starts_no_backup, "rccar"),
    ),
    "raised": (
        (LiftDetector, "is_felt", "self._rising_s >= _RISING_S", "False"),
        partial(lift.test_a_car_that_is_raised_level_is_lifted, lift.raised(0.5, 1), True, 50, 1),
    ),
    "battery flag": (
        (Watch, "battery_is_low", "self._battery_flag", "False"),
        basic.test_the_low_battery_flag_stops_the_car,
    ),
    "battery volts": (
        (Watch, "battery_is_low", "self.battery.is_low", "False"),
        basic.test_low_volts_stop_the_car_but_a_sag_does_not_and_resting_is_no_recharge,
    ),
    "another gate": (
        (Gate, "hazards", "now_ns < self._other_gate_ns", "False"),
        partial(latch.test_a_gate_beside_another_disarms, None),
    ),
    "a hazard disarms": (
        (Latch, "hazard", "reasons.joined(hazards or self._driven_past)", '""'),
        latch.test_a_pack_that_sags_under_load_stops_the_car_once,
    ),
    "a new hazard disarms a takeover": (
        (Latch, "is_known", "set(hazards)", "set()"),
        latch.test_a_person_may_drive_a_flat_car_home_by_gamepad_and_no_further,
    ),
    "an arming to drive home ends": (
        (Latch, "hazard", " or self._driven_past", ""),
        partial(
            latch.test_an_arming_to_drive_home_ends_with_the_takeover_even_if_the_fault_has,
            "stale camera",
            {"silent": {latch.CAMERA}},
        ),
    ),
    "an old mode is no takeover": (
        (Watch, "human", '"mode" not in self.stale(now_ns)', "True"),
        latch.test_a_board_that_dies_during_a_radio_takeover_is_a_fault,
    ),
    "no watchdog": (
        (Gate, "output", "self.is_watched or human", "True"),
        latch.test_a_gate_with_no_watchdog_stops_the_car_and_winds_up_no_speed_loop,
    ),
    "a thaw disarms": (
        (Gate, "_disarm_if_due", "now_ns < self._thawing_ns", "False"),
        latch.test_a_thawed_gate_is_disarmed_and_takes_no_arming_that_waited_for_it,
    ),
    "a long fault disarms": (
        (Latch, "_counts", "reason in reasons.PASSING_FAULTS", "False"),
        outlasts("not in autonomous mode"),
    ),
    "a long-stale sensor disarms": (
        (Latch, "_counts", "reasons.is_stale(reason)", "False"),
        outlasts("stale camera"),
    ),
    "a long silence disarms": (
        (Latch, "_counts", "self._expects_requests", "False"),
        outlasts("stale command"),
    ),
    "a driver's long fault disarms": (
        (Latch, "long_fault", "if drivers_fault and", "if False and"),
        outlasts("the camera's picture is frozen"),
    ),
    "an early arming waits": (
        (Latch, "long_fault", "self.has_moved", "True"),
        latch.test_a_gate_that_is_armed_early_waits_for_the_car_and_for_its_first_request,
    ),
    "collision": (
        (ReverseLimit, "refusal", "self._owed_m > 0", "False"),
        partial(
            basic.test_after_a_collision_the_car_must_back_away_before_it_goes_forward, "rccar"
        ),
    ),
    "reverse time": (
        (ReverseLimit, "refusal", "self._reversed_s >= config.max_reverse_s", "False"),
        reverse("max_reverse_s=2", 1.76),
    ),
    "reverse distance": (
        (ReverseLimit, "refusal", "self._reversed_m >= config.max_reverse_m", "False"),
        reverse("max_reverse_m=1", 1),
    ),
    "a planned backup is bounded": (
        (Gate, "output", "reverse_limit.bound()", "pass"),
        partial(
            basic.test_a_planned_backup_is_bounded_until_the_next_drive_forward,
            *("rccar", "max_reverse_m=0.6", 0.6),
        ),
    ),
    "reverse speed": (
        (Throttle, "top_mps", "self._gains.max_reverse_mps", "math.inf"),
        partial(basic.test_a_negative_speed_reverses_no_faster_than_its_cap, "cmd_vel", -2, -0.8),
    ),
    "a bump in a planned backup is a crash": (
        (Gate, "output", "and reverse_limit.hit_behind", "and False"),
        partial(
            basic.test_a_bump_in_a_planned_backup_is_a_crash_that_the_car_may_drive_away_from,
            "cmd_vel",
        ),
    ),
    "bump from behind": (
        (ReverseLimit, "refusal", "if self.hit_behind", "if False"),
        basic.test_with_no_lidar_a_bump_from_behind_ends_the_reverse,
    ),
    "lidar behind": (
        (Gate, "_lidar_refusal", "if too_near", "if False"),
        basic.test_lidar_stops_a_reverse_short_of_what_is_behind,
    ),
    "takeover": (
        (Gate, "_people", "self.watch.human(now_ns)", "None"),
        partial(
            basic.test_a_takeover_silences_the_gate_which_reports_what_the_person_drives,
            "rccar",
            "radio",
        ),
    ),
    "a stop binds the gamepad": (
        (Gate, "output", "not (human or stops)", "not human"),
        latch.test_a_person_may_drive_a_flat_car_home_by_gamepad_and_no_further,
    ),
    "a motor value is capped": (
        (Throttle, "output", "ceiling / per_mps if is_raw", "math.inf if is_raw"),
        partial(throttle.test_the_cap_holds_within_a_fifth, "rccar", BACK, 0.2),
    ),
    "still sticks": (
        (Switches, "hear", "self.trip(reasons.STILL_STICKS)", "pass"),
        partial(pad.test_still_sticks_stop_the_car_and_hand_it_to_nobody, (0, 1)),
    ),
    "a pad's silence lifts no mask": (
        (Gate, "_people", "self.switches.note_mask(now_ns)", "pass"),
        pad.test_a_pad_that_dies_does_not_free_the_car_that_its_teleop_was_holding,
    ),
    "a cap that the motor can't hold": (
        (Switches, "cap_speed", "self.least_mps", "0"),
        stock.test_a_cap_below_the_least_speed_is_refused,
    ),
    "RB itself is the deadman": (
        (StockTeleop, "holds_back", "or lacks_rb", ""),
        stock.test_no_other_button_lets_the_car_go_though_it_stops_f1tenths_zeros,
    ),
    "their zeros hold a request back": (
        (StockTeleop, "holds_back", "sent is not None or", ""),
        stock.test_the_gate_passes_no_request_that_their_mux_would_drop,
    ),
    "its own override holds a request back": (
        (StockTeleop, "holds_back", "or is_outranked", ""),
        partial(stock.test_a_takeover_ends_in_a_stop_and_then_the_policy_drives, "f1tenth+mux"),
    ),
    "the gate drives LB's takeover": (
        (StockTeleop, "overrides", "by_hand or", ""),
        partial(stock.test_either_stick_steers_a_takeover, "mushr", stock.F710_D, 0),
    ),
    "an e-stop holds the mux": (
        (StockTeleop, "overrides", "switches.estopped or", ""),
        partial(stock.test_not_one_command_of_lbs_gets_past_an_estop, "mushr"),
    ),
    "a disarmed gate holds the mux": (
        (StockTeleop, "overrides", "or not switches.armed", ""),
        partial(stock.test_lb_moves_no_disarmed_car, "mushr"),
    ),
    "their teleop never drives alone": (
        (StockTeleop, "overrides", "bool(sent.speed_mps) or", ""),
        stock.test_a_button_that_only_their_teleop_takes_for_lb_moves_nothing,
    ),
    "an override ends with a zero": (
        (StockTeleop, "overrides", "or self._overrode_to_move", ""),
        stock.test_a_keyboards_teleop_is_a_takeover_within_the_cap_and_ends_in_a_stop,
    ),
    "a stuck pad is no keyboard": (
        (StockTeleop, "sticks", "pads or", ""),
        stock.test_a_pad_that_sticks_with_lb_down_stops_the_car_for_good,
    ),
    "speed cap": (
        (Gate, "output", "self._throttle.cap(switches.speed_cap_mps)", "pass"),
        basic.test_a_speed_cap_binds_the_joystick_and_never_raises_the_configs_limit,
    ),
}


def without(owner, name, words, replacement):
    """The method, compiled again from its source with the change."""
    method = vars(owner)[name]
    function = getattr(method, "fget", method)
    source = textwrap.dedent(inspect.getsource(function))
    assert source.count(words) == 1, f"{owner.__name__}.{name} has changed; name its rule afresh"
    defined = {}
    exec(source.replace(words, replacement), function.__globals__, defined)
    return defined[name]


@pytest.mark.parametrize("rule", RULES)
def test_a_test_fails_without_the_rule(rule, monkeypatch):
    (owner, name, *change), test = RULES[rule]
    test()
    monkeypatch.setattr(owner, name, without(owner, name, *change))
    with pytest.raises(AssertionError):
        test()
