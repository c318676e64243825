import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rc_car_rl import RcCarError
from rc_car_rl.car import topics
from rc_car_rl.cli.setup import _given
from rc_car_rl.core.config.profile_file import SHIPPED, shipped
from rc_car_rl.setup.answers import Answers
from rc_car_rl.setup.bench import Graph
from rc_car_rl.setup.cautious import cautious_config
from rc_car_rl.setup.donkey import read_calibration
from rc_car_rl.setup.drive import Told
from rc_car_rl.setup.motor import find_motor
from rc_car_rl.setup.nearest import choose_profile, find_sensors
from rc_car_rl.setup.progress import Progress
from rc_car_rl.setup.scan_matching import move_between
from rc_car_rl.setup.steering import find_steering
from rc_car_rl.suggest.motion import SensedMotion

TWIST, ODOMETRY = "geometry_msgs/msg/TwistStamped", "nav_msgs/msg/Odometry"


class Owner:
    def __init__(self, **answers):
        self.answers, self.choices, self.said = answers, {}, []

    def ask(self, key, question, choices):
        self.choices[key] = list(choices)
        return self.answers[key]

    def tell(self, text):
        self.said.append(text)


def graph_of(name, namespace, without=()):
    streams = shipped(name).streams()
    sides = [
        {
            topics.full_name(namespace, stream.topic): stream.type
            for key, stream in streams.items()
            if key.startswith("commands") == is_heard and key not in without
        }
        for is_heard in (False, True)
    ]
    return Graph(*sides)


def looked_at(graph, **answers):
    progress, owner = Progress(), Owner(**answers)
    choose_profile(graph, progress, owner)
    find_sensors(graph, progress, owner)
    return progress.config(), owner


def progress_for(profile):
    progress = Progress()
    progress.give({"car": {"profile": profile}})
    return progress


@pytest.mark.parametrize("name", SHIPPED)
def test_each_shipped_car_is_known_by_its_topics_in_any_namespace(name):
    config, _ = looked_at(graph_of(name, "/fleet/two"), car=name)
    assert config.car.namespace == "/fleet/two"
    assert config.car.profile.model_copy(update={"namespace": shipped(name).namespace}) == shipped(
        name
    )


def test_an_f1tenth_with_no_camera_drives_by_its_lidar():
    config, _ = looked_at(graph_of("f1tenth", "/", without=["sensors.camera"]))
    assert config.car.profile.sensors.camera is None
    assert config.observation.inputs == ("scan",)


def test_a_car_of_no_known_kind_is_found_by_its_types():
    spoken = {
        "/mux/out": TWIST,
        "/wheels/odom": ODOMETRY,
        "/front/image": topics.IMAGE,
        "/front/image/compressed": topics.COMPRESSED_IMAGE,
        "/rear/image": topics.IMAGE,
        "/front/depth/image": topics.IMAGE,
    }
    graph = Graph(spoken, {"/mux/out": TWIST, "/mux/auto": TWIST})
    config, owner = looked_at(graph, camera="/front/image/compressed")
    assert owner.choices == {"camera": ["/front/image/compressed", "/rear/image"]}
    profile = config.car.profile
    assert (profile.commands.drive.topic, profile.commands.drive.field) == (
        "mux/auto",
        "twist.linear.x",
    )
    assert profile.sensors.speed.topic == profile.sensors.heading.topic == "wheels/odom"
    assert profile.sensors.acceleration is None


def test_of_two_cars_the_owner_chooses_one():
    one, two = graph_of("rccar", "/red"), graph_of("cmd_vel", "/blue")
    graph = Graph(one.spoken | two.spoken, one.heard | two.heard)
    config, owner = looked_at(graph, car="cmd_vel@/blue")
    assert sorted(owner.choices["car"]) == ["cmd_vel@/blue", "rccar@/red"]
    assert config.car.profile.sensors.speed.topic == "odom"


def test_no_car_and_a_blind_car_are_refused_with_what_to_start():
    with pytest.raises(RcCarError, match="no car is listening"):
        looked_at(Graph({}, {}), car="no")
    with pytest.raises(RcCarError, match="needs a camera, or a lidar"):
        looked_at(graph_of("cmd_vel", "/", without=["sensors.camera"]))


def test_a_donkeycars_own_calibration_is_taken_on_its_owners_word(tmp_path):
    (tmp_path / "mycar").mkdir()
    (tmp_path / "mycar" / "myconfig.py").write_text(
        'DRIVE_TRAIN_TYPE = "I2C_SERVO"\nTHROTTLE_STOPPED_PWM = 380\n'
    )
    for word, stop_us in ("yes", 380 * 4.08), ("no", 370 * 4.08):
        read_calibration(
            None, progress := progress_for("donkeycar"), Owner(donkey=word, without="yes")
        )
        assert progress.profile.pwm.stop_us == pytest.approx(stop_us, abs=1)


def test_the_users_own_keys_stay_but_never_raise_the_cap_of_a_move():
    progress = progress_for("rccar")
    progress.give({"gate": {"max_speed_mps": "5", "max_motor": "1"}, "car": {"length_m": "0.7"}})
    progress.add("car.length_m", 0.5, "a guess")
    assert progress.config().car.length_m == 0.7
    gate = cautious_config(progress, on_blocks=False).gate
    assert (gate.max_speed_mps, gate.max_motor) == (0.9, 0.5)


def test_damaged_progress_says_how_to_start_afresh(tmp_path):
    (tmp_path / "progress.json").write_text('{"version": 1, "do')
    with pytest.raises(RcCarError, match="starts afresh"):
        Progress.read(tmp_path)


def test_answers_are_read_in_any_case_and_a_list_in_turn(tmp_path):
    (file := tmp_path / "a.yaml").write_bytes(
        b"\xef\xbb\xbfGo: True\r\n\r\nscale: 1:10\r\nturned: [Still, f]\r\n"
    )
    answers, ways = Answers(file), ("forward", "backward", "still")
    assert [answers.answer("turned", ways) for _ in range(3)] == ["still", "forward", "forward"]
    assert answers.answer("go", ("yes", "no")) == "yes"
    assert answers.answer("scale", ("1:10", "1:16")) == "1:10"
    assert answers.answer("bump", ("yes", "no")) is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("og: yes", "og is no question"),
        ("go: perhaps", "not one of yes, no"),
        ("go:", "needs a word"),
    ],
)
def test_a_mistake_in_the_answers_is_never_taken_for_a_word_to_go(text, message, tmp_path):
    (file := tmp_path / "a.yaml").write_text(text)
    with pytest.raises(RcCarError, match=message):
        Answers(file).answer("go", ("yes", "no"))


def held(values):
    return np.repeat(np.array(values, float), 150)


def sensed(values):
    return SensedMotion(values, np.ones(len(values), bool), signal="a sensor")


@given(st.floats(0.06, 0.4), st.floats(0, 0.3), st.floats(0, 0.3))
def test_the_motors_line_is_found_from_the_speeds_that_it_held(per_mps, dead, dead_back):
    speeds_mps = np.array((0.0, 0.0, 0.2, 0.35, 0.5, 0.0, -0.3, -0.5))
    levels = speeds_mps * per_mps + np.select((speeds_mps > 0, speeds_mps < 0), (dead, -dead_back))
    levels[1] = dead / 2
    progress = progress_for("rccar")
    find_motor(Told(held(levels), held(0 * levels)), sensed(held(speeds_mps)), 0.0, progress)
    found = progress.profile
    assert found.motor_per_mps == pytest.approx(per_mps, rel=0.01)
    assert (found.dead_motor, found.dead_reverse_motor) == pytest.approx(
        (dead, dead_back), abs=0.002
    )
    assert found.least_mps == 0.2
    assert not progress.found.unknown


def steering_found(base, angles_of, wheelbase_m=0.33):
    progress = progress_for(base)
    config = progress.config()
    steers_rad = held((0, 1, -1, 0.5, -0.5, 0)) * config.car.max_steer_rad
    speeds_mps = held((0, 0.5, 0.5, 0.5, -0.5, 0.5))
    turns = speeds_mps * np.tan(angles_of(steers_rad)) / wheelbase_m
    find_steering(
        Told(speeds_mps, steers_rad), sensed(speeds_mps), sensed(turns), 0, config, progress
    )
    return progress


@given(st.floats(-0.1, 0.1), st.floats(0.2, 0.45))
def test_an_angles_trim_and_wheelbase_are_found_though_the_servo_ends_on_one_side(
    trim_rad, wheelbase_m
):
    found = steering_found("f1tenth", lambda s: np.clip(s + trim_rad, -0.34, 0.34), wheelbase_m)
    assert found.profile.trim_rad == pytest.approx(trim_rad, abs=0.01)
    assert found.profile.wheelbase_m == pytest.approx(wheelbase_m, rel=0.04)
    assert found.profile.max_steer_rad == 0.34


def test_a_share_is_scaled_to_end_where_the_servo_does():
    found = steering_found("rccar", lambda s: np.clip(s, -0.28, 0.28)).profile
    assert (found.max_steer_rad, found.commands.steer.scale) == pytest.approx(
        (0.28, 0.4 / 0.28), abs=0.01
    )


def test_steering_that_does_not_follow_its_command_is_marked():
    progress = steering_found("rccar", lambda s: np.where(abs(s) > 0.3, 0, s))
    assert "car.profile.max_steer_rad" in progress.found.unknown


@given(st.floats(-0.12, 0.12), st.floats(-0.05, 0.05), st.floats(-0.15, 0.15))
def test_two_scans_of_a_room_give_the_move_between_them(x, y, turn):
    def scan(x, y, yaw):
        angles = np.linspace(-2.3, 2.3, 180)
        cos, sin = np.cos(angles + yaw), np.sin(angles + yaw)
        walls = (
            np.where(cos > 0, 3 - x, 2 + x) / abs(cos),
            np.where(sin > 0, 1 - y, 2 + y) / abs(sin),
        )
        return np.minimum(*walls)[:, None] * np.column_stack((np.cos(angles), np.sin(angles)))

    assert move_between(scan(0, 0, 0.01), scan(x, y, 0.01 + turn)) == pytest.approx(
        (x + 0.01 * y, y - 0.01 * x, turn), abs=0.005
    )


def test_a_lower_cap_of_the_users_own_holds_for_each_move():
    progress = progress_for("rccar")
    progress.give({"gate": {"max_motor": "0.12"}, "car": {"speed_mps": "0.3"}})
    gate = cautious_config(progress, on_blocks=False).gate
    assert (gate.max_speed_mps, gate.max_motor) == (0.3, 0.12)


def test_a_key_that_is_new_when_setup_carries_on_is_taken_and_an_old_one_is_not():
    progress, keys = Progress(), {"base": "jetracer", "trim_rad": "0"}
    progress.give({"car": {"profile": keys}})
    progress.add("car.profile.trim_rad", 0.05, "measured")
    progress.done.append("a stage")
    progress.give({"car": {"profile": keys | {"pwm": {"bus": "7"}}}})
    assert (progress.profile.trim_rad, progress.profile.pwm.bus) == (0.05, 7)


def test_one_key_of_a_profile_names_no_car():
    assert _given(None, ["car.profile.pwm.bus=7"]) == {"car": {"profile": {"pwm": {"bus": "7"}}}}
    named = _given(None, ["car.profile=jetracer", "car.profile.pwm.bus=7"])
    assert named["car"]["profile"]["base"] == "jetracer"


def test_another_cars_sensors_are_taken_only_on_the_owners_word():
    one, two = graph_of("donkeycar", "/red"), graph_of("f1tenth", "/blue")
    config, _ = looked_at(Graph(one.spoken | two.spoken, one.heard), car="donkeycar", own="no")
    assert config.car.profile.sensors == shipped("donkeycar").sensors
