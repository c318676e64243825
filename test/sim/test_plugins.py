"""A user's simulator is found by its name, checked, and shown as no more than it is."""

import json
import math
import sys
from types import ModuleType

import gymnasium
import numpy as np
import pytest

import plugged
from commands import printed
from plugged import Box, install
from rc_car_rl import RcCarError, load_config, rollout
from rc_car_rl.car.scan import Scan
from rc_car_rl.car.stock import command_messages
from rc_car_rl.core.car import STOP
from rc_car_rl.sim import simulator as protocols
from rc_car_rl.sim.backends import open_simulator
from rc_car_rl.sim.mock import Mock
from rc_car_rl.sim.raycast import raycast
from test_simulator import step_of

CAPABILITIES = [
    getattr(protocols, name)
    for name in (
        *("HasLidar", "RestoresStates", "Foresees", "StagesAccidents"),
        *("ReportsMotion", "DrawsAnySize", "CastsRays", "PlacesByGenerator"),
    )
]


@pytest.fixture
def config_of(monkeypatch, tmp_path):
    """Installs a function as the simulator `box`, and returns a config that chooses it."""
    monkeypatch.setitem(sys.modules, "made_here", module := ModuleType("made_here"))
    install(monkeypatch, tmp_path / "site", box="made_here:make")

    def config_of(make, *overrides):
        module.make = make
        return load_config(None, ["sim.backend=box", *overrides])

    return config_of


def box_with(**members):
    """Return a kind of Box whose members are these, whatever it sets them to."""
    fixed = {
        name: value if callable(value) else property(lambda _, v=value: v, lambda *_: None)
        for name, value in members.items()
    }
    return type("Odd", (Box,), {"advance": lambda *_: False, **fixed})


def driven_on(config, policy):
    arguments = {"env_kwargs": {"config": config}, "seeds": [3], "max_steps": 12}
    return rollout("RcCarSim-v0", policy, **arguments)[0]


def test_it_gets_the_seed_and_its_readings_become_plain_values(config_of):
    boxes = []
    simulator = open_simulator(config_of(lambda s: boxes.append(Box(s)) or boxes[0], "seed=7"))
    (box,) = boxes
    before = simulator.pose
    assert (box.seed, before[:2]) == (7, tuple(box.pose[:2]))
    assert before[2] == pytest.approx(box.pose[2] - 4 * math.tau)
    assert simulator.advance(0.0, 1.0, 0.25) is False
    assert math.dist(before[:2], simulator.pose[:2]) == pytest.approx(0.25)
    assert simulator.advance(0.0, 4.0, 2.0) is True
    numbers = *simulator.pose, simulator.speed_mps, simulator.wheelbase_m
    assert set(map(type, numbers)) == {float}


def test_the_environment_keeps_each_frame_of_a_reused_buffer_and_stays_in_its_spaces(config_of):
    env = gymnasium.make("RcCarSim-v0", config=config_of(Box))
    (driven,) = rollout(env, lambda _: np.zeros(1), seeds=[0])
    assert driven.end == "collision"
    assert all(seen in env.observation_space for seen in driven.observations)
    shades = [seen["image"][18, 32, 0] for seen in driven.observations[:-1]]
    assert np.diff(np.array(shades, int)) == pytest.approx(-40 * 0.3, abs=2)


def test_it_has_just_the_capabilities_of_the_users_object(config_of):
    def capabilities_of(make):
        simulator = open_simulator(config_of(make))
        sizes = [getattr(simulator, name, None) for name in ("length_m", "width_m")]
        return [each for each in CAPABILITIES if isinstance(simulator, each)], sizes

    class Proxy:
        def __init__(self, seed):
            self.box = plugged.BoxWithLidar(seed)

        def __getattr__(self, name):
            return getattr(self.box, name)

    assert capabilities_of(Box) == ([], [None, None])
    assert capabilities_of(Proxy) == ([protocols.HasLidar], [None, None])
    partly = box_with(flipped=False, radius_m=0.05, scan=None, length_m=0.7)
    assert capabilities_of(partly) == ([], [0.7, None])
    assert capabilities_of(lambda _: raycast(load_config()))[0] == CAPABILITIES


@pytest.mark.slow
def test_the_ray_caster_as_a_plug_in_gives_the_expert_the_same_drive(config_of):
    built_in = driven_on(load_config(), "expert")
    plugged_in = driven_on(config_of(lambda _: raycast(load_config())), "expert")
    assert (plugged_in.episode, len(plugged_in)) == (built_in.episode, 12)


def fails(*_):
    raise ValueError("no\ncontext")


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (fails, r"made_here:make\(seed\) raised ValueError: no context \(test_plugins.py, line"),
        (lambda: None, r"made_here:make\(seed\) raised TypeError"),
        (lambda _: None, "its NoneType has no place"),
        (lambda _: sys.exit("no display"), "raised SystemExit: no display"),
        (box_with(place=lambda *_: None), "its Odd has no pose"),
        (box_with(place=fails), r"place\(\) raised ValueError"),
        (box_with(advance=fails), r"advance\(\) raised ValueError"),
        (box_with(advance=lambda *_: None), r"advance\(\) must return True or False.* not None"),
        (box_with(advance=lambda *_: (False, {})), r"advance\(\) must return True or False"),
        (type("Odd", (Box,), {"wheelbase_m": property(lambda s: s.axle)}), "_m raised Attr.*axle"),
        (box_with(wheelbase_m=0), "wheelbase_m must be above 0, not 0"),
        (box_with(width_m="wide"), "width_m must be a finite number, not 'wide'"),
        (box_with(max_steer_rad=25), "max_steer_rad must be in radians"),
        (box_with(pose=[1, 2]), r"pose must be three finite numbers.* not \[1, 2\]"),
        (box_with(pose=(1, math.nan, 0)), r"pose must be .* not \[1.0, nan, 0.0\]"),
        (box_with(pose=((1, 2), 0)), r"pose must be .* not \(\(1, 2\), 0\)"),
        (box_with(speed_mps=math.inf), "speed_mps must be a finite number, not inf"),
        (box_with(speed_mps=[1, 2]), r"speed_mps must be a finite number, not \[1, 2\]"),
        (box_with(speed_mps=1e4), "speed_mps must be within 50 of 0"),
        (box_with(picture=lambda _: np.ones((4, 6, 3))), r"not float64 of the shape \[4, 6, 3\]"),
        (box_with(picture=lambda _: np.ones((4, 6), "u1")), r"picture\(\) must .* \[4, 6\]"),
        (box_with(picture=lambda _: np.ones((4, 6, 4), "u1")), r"picture\(\) must .* \[4, 6, 4\]"),
        (box_with(picture=lambda _: np.ones((0, 6, 3), "u1")), r"picture\(\) must .* \[0, 6, 3\]"),
        (box_with(picture=lambda _: None), r"picture\(\) must return uint8 RGB.* not None"),
        (box_with(scan=lambda _: []), r"scan\(\) must return one row"),
        (box_with(scan=lambda _: np.ones((9, 2))), r"scan\(\) must return one row"),
        (box_with(scan=lambda _: [1, math.nan]), r"scan\(\) must .* inf for no return, not nan"),
        (box_with(scan=lambda _: [1, -1]), r"scan\(\) must return ranges of 0 or more"),
    ],
)
def test_a_mistake_gets_one_line_that_names_the_simulator_and_the_member(config_of, make, words):
    with pytest.raises(RcCarError, match=f"^the simulator box: .*{words}.*$"):
        open_simulator(config_of(make))


def test_true_futures_of_the_wrong_shape_are_named(config_of):
    flat = box_with(foresee=lambda _, sequences, step_s: [np.zeros(sequences.shape[:2])] * 4)
    with pytest.raises(RcCarError, match=r"foresee\(\) must return a finite position_m"):
        driven_on(config_of(flat), "expert")


def test_a_name_that_is_unknown_taken_twice_or_not_importable_is_explained(monkeypatch, tmp_path):
    install(monkeypatch, tmp_path, "one", twin="plugged:Box", lost="no_such_engine:make")
    install(monkeypatch, tmp_path, "two", twin="plugged:Gusty")
    for name, words in {
        "twins": r"sim.backend is twins, .*built in: raycast, mujoco; installed: .*lost, .*twin",
        "twin": "the packages one and two each have a simulator named twin",
        "lost": "lost: importing no_such_engine:make raised ModuleNotFoundError: .*engine'$",
    }.items():
        with pytest.raises(RcCarError, match=words):
            open_simulator(load_config(None, [f"sim.backend={name}"]))


def test_its_greeting_stays_out_of_the_json_and_it_is_closed_after_use(config_of):
    config_of(plugged.WithEngine)
    output = printed("rollout", "random", "--steps", 2, "--set", "sim.backend=box", "--json")
    assert json.loads(output)["episodes"][0]["steps"] == 2
    assert [engine.returncode for engine in plugged.ENGINES] == [0]


@pytest.mark.parametrize(
    ("profile", "make"),
    [
        *((profile, Box) for profile in ("rccar", "cmd_vel")),
        *((profile, plugged.BoxWithLidar) for profile in ("f1tenth", "mushr")),
    ],
)
def test_the_mock_reports_it_in_each_profile(config_of, profile, make):
    config = config_of(make, f"car.profile={profile}")
    mock = Mock(config)
    for message in command_messages(mock.codec, 0.34, STOP, 0, overrides=False).items():
        mock.command(*message)  # A VESC is silent until then.
    heading_rad = mock.body.pose[2] if mock.codec.sensors.heading else 0
    assert step_of(mock, config).state[1] == pytest.approx(heading_rad, abs=1e-5)
    if lidar := config.car.profile.sensors.scan:
        ahead_m = mock.body.simulator.scan()[0] - plugged.NOSE_M
        ranges_m = mock.sensors(0)[lidar.topic].ranges
        assert ranges_m[len(ranges_m) // 2] == pytest.approx(ahead_m + lidar.front_m)
        assert not Scan(mock.sensors(0)[lidar.topic], lidar).touches(0.03)


def test_it_is_never_asked_for_a_move_of_under_2_ms_and_loses_no_time(config_of):
    asked_s = []
    make = box_with(advance=lambda _, steer, speed, seconds: bool(asked_s.append(seconds)))
    simulator = open_simulator(config_of(make))
    for duration_s in (1e-9, 0.25, 0.0015, 0.0015, 0.001, 0.01):
        simulator.advance(0, 0, duration_s)
    assert asked_s[1:] == [0.25, 0.003, 0.011]
