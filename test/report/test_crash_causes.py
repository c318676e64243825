"""Each cause is injected into a drive that is safe without it, and read back from the bag."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drives import empty_room, planning_driver, quick_config, student_file, untrained_policy
from pads import joy
from rc_car_rl import CarEnv, SimCar, collect
from rc_car_rl.bags import recorder
from rc_car_rl.bags.steps import step_message
from rc_car_rl.car import topics
from rc_car_rl.car.decode import decode_step
from rc_car_rl.car.gate import Gate
from rc_car_rl.car.messages import applied_message, request_message
from rc_car_rl.car.reasons import joined
from rc_car_rl.car.switches import Switches
from rc_car_rl.core.car import Command, Message, to_ns
from rc_car_rl.core.errors import Interruption
from rc_car_rl.core.progress import no_progress
from rc_car_rl.driving.open_policy import driver_of
from rc_car_rl.driving.sampler import resume_sampler
from rc_car_rl.policy.driver import PerCarDriver
from rc_car_rl.policy.expert import expert_driver
from rc_car_rl.policy.explore import exploring_driver
from rc_car_rl.report.causes import TITLES, Approach, explain
from rc_car_rl.report.findings import findings_of
from rc_car_rl.run.directory import RunDir

STEPS = 60
CALM = "sampler.random_steps=0", "sampler.epsilon=[[0, 0]]", "sampler.gaussian=[[0, 0]]"
ROUND_THE_ROOM = 1.5, 1.0, 0.0, 1.2, 0.0


@pytest.fixture(scope="module")
def room(tmp_path_factory):
    """Return a map of 6 m by 3 m, where a driver must turn at each end."""
    return empty_room(tmp_path_factory.mktemp("room"))


@pytest.fixture
def drive(room, tmp_path):
    """Return a function that records one rollout and gives the report's crashes."""

    def drive(*overrides, car=Healthy, driver=None, state=ROUND_THE_ROOM, human=False):
        run = RunDir(tmp_path / "run")
        config = quick_config(f"sim.map={room}", *CALM, *overrides)
        run.adopt(config, drives=True)
        env = CarEnv(car(config), config)
        sampler = resume_sampler(run, env, 0, simulated=True, person=env if human else None)
        policy = (driver or expert)(env)
        explorer = exploring_driver(config, lambda: policy, 0)
        with closing(sampler.recorder):
            sampler.record("train", explorer, STEPS, state=state)
        return crashes_in(run)

    return drive


def crashes_in(run):
    return findings_of("run", run, run.load_config(None, []), None, no_progress).crashes


def expert(env):
    return expert_driver(env.car.simulator, env.config)


def planless(env):
    """Return an expert that shows no rival plans, so that nothing limits exploration."""
    driver = expert(env)

    def decide(*given):
        decision = driver.decide(*given)
        return replace(decision, state=replace(decision.state, plan=None))

    return PerCarDriver(decide)


class Troubled(SimCar):
    """Its trouble starts at the fifth step. ``pictured`` is its state at its newest picture."""

    def __init__(self, config):
        self.shots = []
        super().__init__(config)

    @property
    def is_troubled(self):
        return len(self.shots) > 4

    def sense(self, at_ns):
        reading = super().sense(at_ns)
        *messages, frame = reading.messages
        shot = frame.body, self.simulator.state.copy()
        if self.is_troubled:
            messages, shown = self.others(messages), self.shown(*shot)
        else:
            shown = shot
        self.shots.append(shot)
        self.pictured = shown[1]
        messages.append(frame._replace(body=shown[0]))
        return decode_step(messages, self._codec, self.config.observation, 0.4)

    def others(self, messages):
        return messages

    def shown(self, frame, state):
        return frame, state


class Healthy(Troubled):
    is_troubled = False


class LateCommands(Troubled):
    def drive(self, command):
        if self.is_troubled:
            self.sleep_until(self.now_ns() + to_ns(2))
        super().drive(command)


class FrozenCamera(Troubled):
    """It sends its last picture again, under new stamps."""

    def shown(self, frame, state):
        return replace(frame, data=self.shots[4][0].data), self.shots[4][1]


class LaggingCamera(Troubled):
    def shown(self, frame, state):
        return self.shots[-5]


class DeadCamera(Troubled):
    def sense(self, at_ns):
        if not self.is_troubled:
            return super().sense(at_ns)
        interruption = Interruption("fault", "nothing new on /rccar/camera/image_raw")
        interruption.collision = super().sense(at_ns + to_ns(10)).collision
        raise interruption


class Joystick(Troubled):
    """The real gate, with a hand that holds the takeover button and full speed ahead."""

    def __init__(self, config):
        self.hand, self.switches = joy(4, axes=(0, 0.6)), Switches(config.joystick, armed=True)
        self.gate, self.answers = Gate(config, self.switches, config.step_s), []
        super().__init__(config)

    def drive(self, command):
        if self.is_troubled:
            now_ns = self.now_ns()
            self.hand.axes[0] = 0.01 - self.hand.axes[0]  # no hand is quite still
            self.switches.hear(self.hand, now_ns)
            self.gate.request(command, now_ns)
            output = self.gate.output(now_ns)
            answer = applied_message(now_ns, output.applied, joined(output.reasons))
            self.answers = [
                Message(topics.GATE_REQUEST, now_ns, request_message(now_ns, command)),
                Message(topics.GATE_APPLIED, now_ns, answer),
            ]
            command = output.command
        super().drive(command)

    def others(self, messages):
        return [*self.answers, *(m for m in messages if m.topic != topics.GATE_APPLIED)]


class SteeredElsewhere(Troubled):
    def drive(self, command):
        super().drive(Command(0.0, command.speed_mps) if self.is_troubled else command)


def by_the_picture(env):
    """Return an expert that knows only where the car was when its newest picture was taken."""
    driver, car = expert(env), env.car

    def decide(*given):
        now, car.simulator.state = car.simulator.state, car.pictured
        decision = driver.decide(*given)
        car.simulator.state = now
        return decision

    return PerCarDriver(decide)


def sure_of(hazard):
    """Return a maker of drivers whose map of hazard is the same everywhere."""

    def driver(env):
        config = quick_config("model.encoder=grid")
        policy = untrained_policy(config, 3)
        for layer in (
            policy.model.members[0].encoder.depths,
            policy.model.members[0].encoder.unseen[2],
        ):
            layer.weight.data.zero_()
            layer.bias.data.fill_(hazard)
        return planning_driver(policy, env.config)

    return driver


@pytest.mark.parametrize("driver", [expert, by_the_picture])
def test_with_nothing_injected_there_is_no_crash(drive, driver):
    assert drive(driver=driver) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("injected", "cause", "words"),
    [
        (
            {"set": ["sampler.epsilon=[[0, 0.9]]"], "driver": planless},
            "exploration",
            "a random action made it",
        ),
        (
            {"set": ["sampler.gaussian=[[0, 1]]"], "driver": planless},
            "exploration",
            "noise made it",
        ),
        ({"set": ["sampler.random_steps=999"]}, "exploration", "steering at random"),
        ({"car": LateCommands}, "late", "2000 ms after its frame"),
        ({"car": FrozenCamera, "driver": by_the_picture}, "late", "the same picture"),
        ({"car": LaggingCamera, "driver": by_the_picture}, "late", "later than others"),
        ({"car": DeadCamera}, "late", "gone stale"),
        ({"car": Joystick}, "override", "takeover: joystick"),
        ({"car": SteeredElsewhere}, "override", "was steered straight on"),
        ({"driver": sure_of(-9), "human": True}, "override", "A person had taken over"),
        ({"driver": sure_of(-9)}, "unseen", "risk at 0%"),
        ({"state": (5.1, 1.5, 0, 1.2, 0)}, "no_way_out", "from its first step"),
        ({"set": ["planner.steer_cost=100"]}, "gamble", "the planner's costs preferred"),
        ({"driver": lambda env: driver_of(lambda seen: [0.0], env)}, "no_model", "no prediction"),
    ],
)
def test_a_crash_is_put_down_to_what_was_injected(drive, injected, cause, words):
    (crash,) = drive(*injected.get("set", ()), **{k: v for k, v in injected.items() if k != "set"})
    assert (crash.cause, crash.observed) == (cause, injected.get("car") is not DeadCamera)
    assert words in crash.findings[0].words


def test_trouble_long_before_a_crash_is_told_and_not_blamed(drive):
    class OneLateCommand(LateCommands):
        @property
        def is_troubled(self):
            return len(self.shots) == 1

    straight = lambda env: driver_of(lambda seen: [0.0], env)  # noqa: E731
    (crash,) = drive(car=OneLateCommand, driver=straight, state=(1.5, 1.0, 0))
    assert [finding.cause for finding in crash.findings] == ["no_model", "late"]


def test_slight_noise_and_an_action_beyond_the_limits_get_no_blame(drive):
    (crash,) = drive("sampler.gaussian=[[0, 0.05]]", driver=sure_of(-9))
    assert [finding.cause for finding in crash.findings] == ["unseen"]
    assert (crash.planned_steer_rad != crash.applied_steer_rad).all()
    hard_left = lambda env: driver_of(lambda seen: [9.0], env)  # noqa: E731
    crashes = drive("sampler.policy=pinned", driver=hard_left, state=(3, 2.4, 0.5, 1.2, 0))
    assert [finding.cause for finding in crashes[-1].findings] == ["no_model"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("policy", "variety", "cause"),
    [("random", {}, "exploration"), ("expert", {"noise": 3}, "exploration"), ("", {}, "no_model")],
)
def test_collect_records_what_its_policy_meant(room, tmp_path, policy, variety, cause):
    config = quick_config(f"sim.map={room}")
    collect(policy or student_file(tmp_path), tmp_path / "run", 40, config, **variety)
    assert {crash.cause for crash in crashes_in(RunDir(tmp_path / "run"))} == {cause}


def test_an_older_bag_gets_a_card_with_no_plans_and_no_place(drive, monkeypatch):
    def as_format_4(time_ns, step):
        return step_message(time_ns, replace(step, intent=None, pose=None))

    monkeypatch.setattr(recorder, "step_message", as_format_4)
    (crash,) = drive(driver=sure_of(-9))
    assert crash.cause == "no_model"
    assert np.isnan([*crash.risk, *crash.planned_steer_rad, *crash.position_m]).all()
    assert np.isfinite(crash.applied_steer_rad).all()


@given(st.lists(st.floats(0, 1) | st.just(np.nan), min_size=1, max_size=16), st.booleans())
def test_an_undisturbed_drive_is_never_blamed_on_a_disturbance(risks, is_whole):
    count, rng = len(risks), np.random.default_rng(0)
    actions = np.column_stack((rng.uniform(-0.4, 0.4, count), np.full(count, 1.2)))
    never, risks = np.zeros(count, bool), np.array(risks)
    (finding,) = explain(
        Approach(
            *(0.25, 0.4, is_whole, "car", *[actions] * 4, never, risks, risks),
            *(np.full(count, 0.02), np.full(count, np.nan), never, [[]] * count),
            *(np.zeros(count, int), np.full(count, np.nan)),
        )
    )
    assert finding.cause in {"unseen", "no_way_out", "no_model"} < TITLES.keys()
    assert (finding.cause == "no_model") == np.isnan(risks[-1])
    assert "nan" not in finding.words
