"""Bags whose log times are not when things happened, and stamps that are not either."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foreign import START_NS, logged, write_mcap, write_ros1, write_rosbag2
from imports import episodes_in, mock_drive, scripted, shades, take
from known import drive, flags_in, ingested, relogged, restamped, said, steering_error
from rc_car_rl.car.messages import message_class, stamp
from rc_car_rl.core.car import to_ns

Clock = message_class("rosgraph_msgs/msg/Clock")
WHOLE = list(range(0, 160, 5))
END_NS = START_NS + to_ns(8)


def read(messages, folder, write=write_mcap):
    report = take(write(folder / "a.mcap", messages), folder / "run")
    return episodes_in(folder / "run"), said(report)


def assert_is_the_drive(episodes, ticks=WHOLE):
    (episode,) = episodes
    assert shades(episode) == ticks
    assert steering_error(episode) < 0.005


def sim_ns(time_ns):
    return time_ns - START_NS + to_ns(1)


def simulated(told=sim_ns, *, has_clock=True):
    times_ns = range(START_NS, END_NS, to_ns(0.05)) if has_clock else ()
    ticks = [logged("/clock", time_ns, Clock(stamp(told(time_ns)))) for time_ns in times_ns]
    return ticks + restamped(drive(), told, "")


def at_pace(pace):
    return lambda time_ns: START_NS + round((time_ns - START_NS) / pace)


def late(delay_s):
    return lambda time_ns: time_ns + to_ns(delay_s)


def while_recording(messages, start_s, end_s):
    return [m for m in messages if start_s <= (m.time_ns - START_NS) / 1e9 < end_s]


@pytest.mark.parametrize("has_clock", [True, False])
@pytest.mark.parametrize("pace", [0.1, 0.5, 10])
def test_a_simulator_at_another_speed_is_read_by_its_own_time(tmp_path, pace, has_clock):
    episodes, words = read(relogged(simulated(has_clock=has_clock), at_pace(pace)), tmp_path)
    assert_is_the_drive(episodes)
    assert ("from /clock" if has_clock else "from the stamps of /drive") in words


def test_so_is_one_in_a_ros1_bag(tmp_path):
    assert_is_the_drive(read(relogged(simulated(), at_pace(0.5)), tmp_path, write_ros1)[0])


@pytest.mark.slow
@settings(max_examples=8)
@given(st.lists(st.sampled_from([0.02, 0.05, 0.2, 3]), min_size=8, max_size=8))
def test_however_a_simulator_slows_and_pauses_the_drive_is_the_same(seconds_a_tick):
    logged_s = np.cumsum(np.repeat(seconds_a_tick, 20))

    def time_of(time_ns):
        return START_NS + to_ns(logged_s[round((time_ns - START_NS) / 5e7)])

    with tempfile.TemporaryDirectory() as folder:
        assert_is_the_drive(read(relogged(simulated(), time_of), Path(folder))[0])


def test_a_reset_of_the_simulator_ends_an_episode(tmp_path):
    messages = simulated(lambda time_ns: (time_ns - START_NS) % to_ns(4) + to_ns(1))
    episodes, _ = read(relogged(messages, at_pace(0.5)), tmp_path)
    assert [shades(episode) for episode in episodes] == [WHOLE[:16], WHOLE[16:]]


def test_a_clock_that_the_car_does_not_follow_is_left_out(tmp_path):
    ticks = [
        logged("/clock", t, Clock(stamp(sim_ns(t) // 2))) for t in range(START_NS, END_NS, 10**8)
    ]
    episodes, words = read(relogged(drive() + ticks, int), tmp_path)
    assert_is_the_drive(episodes)
    assert "no topic's stamps follow /clock" in words


def test_where_only_the_camera_tells_of_a_slow_simulator_the_advice_works(tmp_path):
    messages = relogged(restamped(scripted(), sim_ns), at_pace(0.5))
    (episode,), words = read(messages, tmp_path)
    assert len(episode) == 39
    (episode,) = ingested(tmp_path / "a.mcap", tmp_path / "new", *flags_in(words)[0])
    assert len(episode) == 19


@pytest.mark.parametrize("delay_s", [0.2, 0.5, 2])
def test_frames_that_go_on_coming_after_all_else_has_stopped_were_late(tmp_path, delay_s):
    episodes, words = read(relogged(drive(), late(delay_s), "Image"), tmp_path)
    assert_is_the_drive(episodes)
    assert f"which came {delay_s} s late" in words


def test_also_where_they_overtook_each_other_on_the_way(tmp_path):
    rng = np.random.default_rng(0)
    messages = relogged(
        drive(), lambda time_ns: time_ns + to_ns(rng.integers(30, 60) / 100), "Image"
    )
    assert_is_the_drive(read(messages, tmp_path)[0])


def test_also_where_each_message_is_compressed(tmp_path):
    messages = relogged(drive(), late(0.5), "Image")
    take(write_rosbag2(tmp_path / "bag", messages, "db3", zstd="message"), tmp_path / "run")
    assert_is_the_drive(episodes_in(tmp_path / "run"))


def test_under_simulated_time_an_old_stamp_is_a_delay(tmp_path):
    messages = while_recording(relogged(simulated(), late(0.5), "Image"), 1, 8)
    assert_is_the_drive(read(relogged(messages, at_pace(0.5)), tmp_path)[0], WHOLE[4:30])


def test_where_nothing_tells_delay_from_another_clock_it_says_so_and_the_advice_works(tmp_path):
    (episode,), words = read(while_recording(relogged(drive(), late(0.5), "Image"), 1, 8), tmp_path)
    assert steering_error(episode) > 0.1
    assert "the stamps of /image_raw/compressed are 0.5 s older" in words
    assert "into a new run with --trust-stamps" in words
    (flag,) = flags_in(words)
    assert_is_the_drive(ingested(tmp_path / "a.mcap", tmp_path / "new", *flag), WHOLE[4:30])
    assert len(ingested(tmp_path / "a.mcap", tmp_path / "run", *flag)) == 1  # and not twice


@pytest.mark.slow
@pytest.mark.parametrize("is_late", [True, False])
@pytest.mark.parametrize("heading", ["/odom", None])
def test_the_picture_tells_a_delay_from_another_clock(tmp_path, is_late, heading):
    messages = [
        m for m in mock_drive("cmd_vel", seconds=10).messages if heading or m.topic != "/odom"
    ]
    behind = restamped(messages, late(-0.6))
    spoilt = while_recording(relogged(messages, late(0.6), "Image") if is_late else behind, 0.6, 10)
    episodes, words = read(spoilt, tmp_path)
    assert ("0.6 s late" if is_late else "are from another clock") in words
    kept = [m for m in messages if m.time_ns >= START_NS + to_ns(0.6)]
    right = read(kept, tmp_path / "right")[0][0]
    np.testing.assert_array_equal(episodes[0].images, right.images)
    np.testing.assert_array_equal(episodes[0].applied, right.applied)


@pytest.mark.slow
@settings(max_examples=15)
@given(
    st.sampled_from([0, -0.3, -2, -9, 0.4, 3600, -1.6e9]),
    st.sampled_from([1, 1, 0.5, 1.02, 2, 0]),
    st.sampled_from([0, 0, -0.7, 0.7, 100]),
    st.sampled_from([1, 1, 10**9]),
)
def test_no_clock_of_the_cameras_own_does_harm(offset_s, pace, jump_s, grain_ns):
    def stamp_of(time_ns):
        since_s = (time_ns - START_NS) / 1e9
        told_ns = START_NS + to_ns(offset_s + pace * since_s + jump_s * (since_s > 4))
        return told_ns // grain_ns * grain_ns

    with tempfile.TemporaryDirectory() as folder:
        assert_is_the_drive(read(restamped(drive(), stamp_of), Path(folder))[0])


@pytest.mark.parametrize("offset_s", [0.5, 1e6])
def test_stamps_that_are_all_equally_old_show_no_delay(tmp_path, offset_s):
    episodes, words = read(relogged(drive(), late(offset_s)), tmp_path)
    assert_is_the_drive(episodes)
    assert "stamps" not in words


@pytest.mark.parametrize("offset_s", [0, -1e6])
def test_frames_that_came_in_bursts_are_spaced_by_their_stamps_on_any_clock(tmp_path, offset_s):
    def after_a_stall(time_ns):
        into_ns = (time_ns - START_NS) % to_ns(3) - to_ns(1)
        return time_ns + (to_ns(0.8) - into_ns) * 9 // 10 if 0 < into_ns < to_ns(0.8) else time_ns

    messages = relogged(restamped(drive(), late(offset_s)), after_a_stall, "Image")
    episodes, words = read(messages, tmp_path)
    assert_is_the_drive(episodes)
    assert "came in bursts" in words
