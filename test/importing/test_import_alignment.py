"""From messages at their own rates to steps, and where episodes are cut."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foreign import START_NS, jpeg, logged, write_mcap, write_sqlite
from imports import CAMERA, episodes_in, mock_drive, reason_for, scripted, shades, take
from rc_car_rl.core.car import to_ns
from rc_car_rl.core.observation import COLLISION, SPEED
from rc_car_rl.importing.drive import Series
from rig import PROFILES


@pytest.fixture
def cut(tmp_path):
    def cut(messages, *overrides, **options):
        report = take(
            write_mcap(tmp_path / "a.mcap", messages), tmp_path / "run", *overrides, **options
        )
        assert report.skipped == []
        return episodes_in(tmp_path / "run")

    return cut


def spans(episodes):
    """The first and the last tick of the script, and the ending."""
    return [(shades(episode)[0], shades(episode)[-1], episode.end) for episode in episodes]


def test_a_step_has_the_newest_frame_and_speed_and_never_a_later_one(cut):
    (episode,) = cut(scripted(encoder__both=lambda tick: 1 + tick / 100))
    assert shades(episode) == list(range(1, 100, 5))
    # The speed of the same tick comes a millisecond after the frame.
    assert episode.states[:, SPEED] == pytest.approx(1 + np.arange(0, 99, 5) / 100)


@given(
    st.lists(st.tuples(st.integers(0, 99), st.floats(-1, 1)), min_size=1),
    st.integers(1, 99),
    st.booleans(),
)
def test_nothing_after_a_tick_changes_what_is_known_at_it(messages, tick, is_report):
    def known(messages):
        times = np.array([time for time, _ in messages], np.int64)
        series = Series(times, np.array([value for _, value in messages]), 30, is_report)
        ticks = np.array([max(0, tick - 20), tick])
        return np.append(series.at(ticks), series.mean(ticks[:1], ticks[1:]))

    messages.sort(key=lambda message: message[0])
    np.testing.assert_array_equal(known(messages), known([m for m in messages if m[0] <= tick]))


def test_the_action_is_what_the_car_reports_and_not_what_it_was_sent(cut):
    (episode,) = cut(scripted(steer=lambda tick: -0.25, motor=lambda tick: 0.3))
    assert episode.applied[:, 0] == pytest.approx(-0.1)


@pytest.mark.parametrize(("delay_s", "turned_from"), [(0, 10), (0.25, 11)])
def test_a_command_counts_from_when_it_takes_effect(cut, delay_s, turned_from):
    messages = scripted(cmd__steer=lambda tick: float(tick > 50))
    (episode,) = cut(messages, profile={"base": "rccar", "command_delay_s": delay_s})
    turned = [
        shade for shade, a in zip(shades(episode), episode.applied, strict=False) if a[0] > 0.39
    ]
    assert turned[0] == 5 * turned_from + 1


def test_a_pulse_ends_an_episode_and_the_backup_is_in_none(cut):
    def motor(tick):
        return -0.3 if 43 <= tick < 70 else 0.3

    first, second = episodes = cut(
        scripted(
            collision__all=lambda tick: int(tick == 42),
            cmd__motor=motor,
            encoder__both=lambda tick: motor(tick) * 3,
        )
    )
    assert spans(episodes) == [(1, 46, "collision"), (71, 96, "shutdown")]
    assert first.states[:, COLLISION].tolist() == [0] * 9 + [1]
    assert (first.applied[:, 1] > 0).all() and (second.applied[:, 1] > 0).all()


def test_a_backup_without_a_flag_is_no_crash(cut):
    episodes = cut(scripted(cmd__motor=lambda tick: -0.3 if 43 <= tick < 70 else 0.3))
    assert spans(episodes) == [(1, 41, "timeout"), (71, 96, "shutdown")]


def test_braking_that_ends_in_a_crash_is_a_crash(cut):
    messages = scripted(
        cmd__motor=lambda tick: 0.3 if tick < 43 else -0.2 * (tick < 58),
        encoder__both=lambda tick: float(tick < 58),
        collision__all=lambda tick: int(tick == 58),
    )
    assert spans(cut(messages)) == [(1, 61, "collision")]


def test_a_dab_of_the_brake_ends_nothing(cut):
    messages = scripted(cmd__motor=lambda tick: -0.02 if tick % 20 == 19 else 0.3)
    assert spans(cut(messages)) == [(1, 96, "shutdown")]


@pytest.mark.parametrize("pulse", [(1, 0), (1, 0, 1, 0)])
def test_a_flag_that_is_sent_only_as_it_changes_labels_all_of_the_drive(cut, pulse):
    flags = {at + n: value for at in range(40, 240, 40) for n, value in enumerate(pulse)}
    episodes = cut(scripted(230, collision__all=flags.get))
    assert [(e.end, e.labelled) for e in episodes[:5]] == [("collision", True)] * 5


def test_steering_that_comes_in_bursts_is_said_and_the_fix_holds_it(tmp_path):
    bag = write_mcap(
        tmp_path / "a.mcap", scripted(200, cmd__steer=lambda t: 0.5 if t % 50 < 5 else None)
    )
    ((_, note),) = take(bag, tmp_path / "a").notes
    assert "of the driving, in which /rccar/cmd/steer is silent" in note
    assert "stale_s: 60 for commands.steer" in note
    held = take(
        bag, tmp_path / "b", profile={"base": "rccar", "commands": {"steer": {"stale_s": 60}}}
    )
    assert (held.notes, spans(episodes_in(tmp_path / "b"))) == ([], [(1, 196, "shutdown")])


def renamed(profile, names, **options):
    messages = mock_drive(profile, "car.namespace=/", seconds=5, **options).messages
    return [m._replace(topic=name) for m in messages for name in names.get(m.topic, [m.topic])]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("profile", "names", "words"),
    [
        ("cmd_vel", {"/odom": ["/a/wheels"], "/imu": ["/imu/data"]}, "out /a/wheels, /imu/data,"),
        ("mushr", {"/push_button_state": ["/a/push_button_state"]}, "out /a/push_button_state,"),
        ("cmd_vel", {"/cmd_vel": ["/cmd_vel", "/a/cmd_vel"], "/image_raw": ["/eye"]}, "took /eye"),
        ("f1tenth", {"/drive": ["/teleop"], "/odom": [], "/ackermann_cmd": []}, "f1tenth profile"),
    ],
)
def test_a_bag_with_other_topics_loads_and_says_what_it_took_or_left(
    tmp_path, profile, names, words
):
    report = take(write_mcap(tmp_path / "a.mcap", renamed(profile, names)), tmp_path / "run")
    assert report.added_steps > 3
    assert words in "\n".join(report.lines())


def test_steering_beyond_the_lock_is_said(tmp_path):
    bag = write_mcap(tmp_path / "a.mcap", renamed("f1tenth", {}))
    report = take(bag, tmp_path / "run", profile={"base": "f1tenth", "max_steer_rad": 0.05})
    assert "was clipped to 0.05" in report.notes[0][1]


@pytest.mark.parametrize("silent", ["camera", "cmd__steer", "encoder__both"])
def test_no_episode_reaches_across_a_gap(cut, silent):
    before, after = spans(cut(scripted(**{silent: lambda tick: None if 40 <= tick < 70 else 0.5})))
    assert (before[0], before[2]) == (1, "fault")
    assert 35 < before[1] < 55 and 70 <= after[0] < 77


def test_a_parked_car_teaches_nothing(cut):
    def motor(tick):
        return 0.0 if 30 <= tick < 150 else 0.3

    episodes = cut(scripted(200, cmd__motor=motor, encoder__both=lambda tick: 3 * motor(tick)))
    assert spans(episodes) == [(1, 31, "timeout"), (146, 196, "shutdown")]


def test_a_frame_that_is_no_picture_gives_way_to_the_one_before(cut):
    messages = scripted()
    at = [i for i, m in enumerate(messages) if m.topic.endswith(CAMERA)][16]
    messages[at] = messages[at]._replace(data=messages[at].data[:30])
    assert shades(*cut(messages))[:5] == [1, 6, 11, 15, 21]


def test_a_clock_that_jumps_back_ends_an_episode_and_mixes_nothing(cut):
    messages = scripted(200, cmd__steer=lambda tick: 0.5 if tick < 100 else -0.5)
    jumped = [m._replace(time_ns=m.time_ns - to_ns(4)) for m in messages[500:]]
    first, second = episodes = cut(messages[:500] + jumped)
    assert [span[:2] for span in spans(episodes)] == [(1, 96), (105, 195)]
    assert first.applied[:, 0] == pytest.approx(0.2)
    assert second.applied[:, 0] == pytest.approx(-0.2)


def test_a_few_zero_timestamps_are_left_out(cut):
    messages = [m._replace(time_ns=0) if i % 97 == 50 else m for i, m in enumerate(scripted())]
    assert spans(cut(messages)) == [(1, 96, "shutdown")]


def test_with_no_timestamps_at_all_the_rate_is_asked_for_and_then_used(tmp_path):
    bag = write_sqlite(tmp_path / "a.db3", [m._replace(time_ns=0) for m in scripted()])
    assert "--rate" in reason_for(bag, tmp_path / "run")
    take(bag, tmp_path / "run", rate=40)
    assert shades(*episodes_in(tmp_path / "run"))[:3] == [1, 11, 21]


@pytest.mark.parametrize("vouch", [False, True])
def test_with_no_collision_signal_labels_are_unknown_unless_vouched_for(cut, vouch):
    assert [e.labelled for e in cut(scripted(collision__all=None), vouch=vouch)] == [vouch]


def test_two_cars_in_one_bag_are_kept_apart(cut):
    red, blue = (
        scripted(namespace="/team/red"),
        scripted(namespace="/blue", cmd__steer=lambda _: -1.0),
    )
    episodes = cut(sorted(red + blue, key=lambda message: message.time_ns))
    assert sorted(round(float(e.applied[:, 0].mean()), 3) for e in episodes) == [-0.4, 0.2]


def test_a_donkeycars_bag_is_found_and_waits_for_its_crashes_to_be_marked(cut):
    episodes = cut(mock_drive("donkeycar", "car.namespace=/lab/seven", seconds=4).messages)
    assert episodes
    assert not any(episode.labelled for episode in episodes)


@pytest.mark.slow
@pytest.mark.parametrize("profile", PROFILES)
def test_each_profile_is_found_in_any_namespace_and_gives_the_crashes_that_happened(cut, profile):
    drive = mock_drive(profile, "car.namespace=/lab/seven", seconds=25)
    episodes = cut(drive.messages, "detect.contact_m=0.005")  # MuSHR misses a wall by 1 cm.
    assert sum(episode.end == "collision" for episode in episodes) == len(drive.crashes_ns) > 1
    assert all(episode.labelled and (episode.applied[:, 1] > 0).all() for episode in episodes)
    steering, turning = np.concatenate(
        [(e.applied[:, 0], np.diff(np.unwrap(e.states[:, 1]))) for e in episodes], axis=1
    )
    has_heading = drive.config.car.profile.sensors.heading
    assert np.corrcoef(steering, turning)[0, 1] > 0.7 if has_heading else not turning.any()


@pytest.mark.parametrize(
    ("scripts", "words"),
    [
        ({"camera": None}, "no camera topic; this bag has /rccar/cmd/steer"),
        ({"cmd__steer": None}, "no steering topic"),
        ({"cmd__steer": lambda tick: 1500.0}, "reaches 1500, which can't be in share"),
        ({"encoder__both": lambda tick: -1.0}, "turn the sign of sensors.speed"),
        ({"cmd__motor": lambda tick: 0.0}, "never drives forward"),
    ],
)
def test_a_bag_that_cannot_be_used_says_why(tmp_path, scripts, words):
    assert words in reason_for(write_mcap(tmp_path / "a.mcap", scripted(**scripts)), tmp_path / "r")


def test_a_frame_beyond_the_limit_is_refused(tmp_path):
    huge = logged(f"/rccar/{CAMERA}", START_NS, jpeg(np.zeros((4100, 4100), np.uint8)))
    bag = write_mcap(tmp_path / "a.mcap", [huge, huge, *scripted(camera=None)])
    assert "4100x4100" in reason_for(bag, tmp_path / "run")


def test_big_endian_numbers_read_as_the_others_do(cut):
    def swapped(message):
        return message._replace(data=bytes(4) + message.data[:3:-1])

    (episode,) = cut([swapped(m) if "Float32" in m.type else m for m in scripted()])
    assert episode.applied[:, 0] == pytest.approx(0.2)
    assert episode.states[:, SPEED] == pytest.approx(1)
