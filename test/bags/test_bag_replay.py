"""What `ros2 bag play` does with a bag of ours: publish each message under its recorded name."""

import shutil
from contextlib import closing

import pytest
import yaml
from mcap.reader import make_reader

from drives import quick_config, record
from folders import SAMPLES
from foreign import Logged, write_mcap, write_sqlite
from imports import episodes_in, mock_drive, scripted, take
from rc_car_rl import read_episode
from rc_car_rl.bags.format import (
    METADATA_FILE,
    METADATA_ROOT,
    Start,
    Summary,
    mcap_of,
    read_summary,
)
from rc_car_rl.bags.recover import recover
from rc_car_rl.bags.trace import read_trace
from rc_car_rl.bags.writer import BagWriter
from rc_car_rl.car import topics
from rc_car_rl.car.messages import requested_command, unpack
from rc_car_rl.core.car import Command, Message
from rc_car_rl.run.directory import RunDir, bags_in
from rc_car_rl.suggest.profile import suggest_profile
from rig import FORWARD, PROFILES, Rig

# Its speed is read off what its driver obeys, and it records another car's commands.
MISLABELLED = (
    "{base: cmd_vel, namespace: /buggy,"
    " record: [{topic: /rccar/cmd/motor, type: std_msgs/Float32}],"
    " sensors: {speed: {topic: /cmd_vel, type: geometry_msgs/Twist, field: linear.x}}}"
)


def messages_in(bag):
    with mcap_of(bag).open("rb") as file:
        found = [
            Logged(channel.topic, schema.name, message.log_time, message.data)
            for schema, channel, message in make_reader(file).iter_messages()
        ]
    listed = yaml.safe_load((bag / METADATA_FILE).read_text())[METADATA_ROOT]
    names = {topic["topic_metadata"]["name"] for topic in listed["topics_with_message_count"]}
    assert names == {message.topic for message in found}
    return found


def under_live_names(messages):
    return [m._replace(topic=m.topic.removeprefix("/recorded")) for m in messages]


def driven_bag(profile, folder):
    """Of a crash and a takeover, with all that the sampler hears, the mux's output included."""
    rig = Rig(profile, x=38.0)
    rig.run(FORWARD, 2.5)
    rig.mock.faults.ask_for("takeover")
    rig.run(FORWARD, 0.2)
    car, codec = rig.config.car, rig.codec
    values = codec.drive_values(car.profile.commands, Command(0.0, 1.2, 0.3), car.max_steer_rad)
    forward = codec.encode(values, 0)[car.profile.commands.drive.topic]
    if car.profile.executed_topic in codec.heard:
        rig.messages.append(Message(car.profile.executed_topic, rig.now_ns, forward))
    if "/rccar/cmd/motor" in codec.heard:
        rig.messages.append(Message("/rccar/cmd/motor", rig.now_ns, b"\0\1\0\0\0\0\0\x3f"))
    facts = {"id": "a", "kind": "train", "simulated": True, "namespace": car.namespace}
    facts |= {"step_s": 0.25, "max_steer_rad": 0.4, "steps_before": 0, "rescues": 0}
    with closing(BagWriter(folder / "a" / "a.mcap", Start(**facts, profile=car.profile), 1)) as bag:
        bag.write(rig.messages)
        bag.finish(Summary(**facts, end="collision", steps=1, metres=1, policy_versions=[0]))
    return folder / "a"


def play(messages, profile):
    """At an armed car that stands. Return the metres that it moved, and the topics that it heard.

    Requests count as fresh, and the mux's input and output as commands, which the mock lacks.
    """
    rig = Rig(profile)
    car, start_m = rig.config.car, rig.body.pose[0]
    drive, teleop = car.profile.commands.drive.topic, car.profile.teleop
    obeyed = {topic: topic for topic in rig.codec.obeyed}
    obeyed |= {car.profile.executed_topic: drive, teleop and teleop.drive.topic: drive}
    listened = {*obeyed, *rig.codec.heard, *topics.TYPES, rig.config.joystick.topic}
    live = {topics.full_name(car.namespace, t): t for t in listened if t and "rollout/" not in t}
    heard = [(live[m.topic], m.data) for m in messages if m.topic in live]
    for topic, data in heard:
        if topic == topics.GATE_REQUEST:
            rig.run(requested_command(unpack(topic, data)))
        elif topic in obeyed:
            rig.mock.command(obeyed[topic], data)
            rig.mock.advance(0.1)
    return abs(rig.body.pose[0] - start_m), {topic for topic, _ in heard}


def assert_reaches_no_car(bag):
    messages = messages_in(bag)
    assert [play(messages, profile) for profile in PROFILES] == [(0, set())] * len(PROFILES)
    assert any(play(under_live_names(messages), profile)[1] for profile in PROFILES)


@pytest.mark.slow
@pytest.mark.parametrize("profile", PROFILES)
def test_playing_a_samplers_bag_reaches_no_car_no_gate_and_no_sampler(profile, tmp_path):
    bag = driven_bag(profile, tmp_path)
    assert_reaches_no_car(bag)
    assert play(under_live_names(messages_in(bag)), profile)[0] > 1


@pytest.mark.parametrize("victim", ["cmd_vel", "rccar"])
def test_a_command_that_a_profile_takes_for_something_else_moves_no_car(victim, tmp_path):
    messages = messages_in(driven_bag(MISLABELLED, tmp_path))
    assert play(messages, victim) == (0, set())
    assert play(under_live_names(messages), victim)[0] > 0.01


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    run = RunDir(tmp_path_factory.mktemp("simulated"))
    live = record(run, quick_config("minutes=0.2"))
    return max(zip(bags_in(run.bags), live, strict=True), key=lambda pair: len(pair[1]))[0]


def test_playing_a_simulators_bag_or_an_import_reaches_no_car(simulated, tmp_path):
    assert_reaches_no_car(simulated)
    take(write_mcap(tmp_path / "a.mcap", scripted()), tmp_path / "run")
    assert_reaches_no_car(*bags_in(RunDir(tmp_path / "run").imports))


@pytest.mark.parametrize("version", [1, 5])
def test_an_old_bag_that_is_recovered_gets_the_new_names_and_keeps_its_steps(version, tmp_path):
    old = bags_in(SAMPLES / f"format_{version}" / "bags")[-1]
    bag = shutil.copytree(old, tmp_path / old.name)
    (bag / METADATA_FILE).unlink()
    recover(bag)
    assert_reaches_no_car(bag)
    assert read_episode(bag) == read_episode(old)
    assert read_trace(bag).times_s.tolist() == read_trace(old).times_s.tolist()


def test_playing_the_stored_sample_of_format_6_reaches_no_car():
    assert_reaches_no_car(*bags_in(SAMPLES / "format_6" / "imports"))


def test_a_converted_copy_of_our_bag_is_still_ingested(simulated, tmp_path):
    take(write_sqlite(tmp_path / "a.db3", messages_in(simulated)), tmp_path / "run")
    (episode,), ours = episodes_in(tmp_path / "run"), read_episode(simulated)
    assert (episode.end, episode.images[-1].tolist()) == (ours.end, ours.images[-1].tolist())


@pytest.mark.slow
@pytest.mark.parametrize("in_full", [[], ["collision"], ["speed", "steer", "motor"]], ids=str)
def test_recorded_names_are_ingested_as_the_live_ones_however_a_profile_spells_them(
    in_full, tmp_path
):
    sensors = Rig().codec.sensors
    spelt = {key: {"topic": f"/car/{getattr(sensors, key).topic}"} for key in in_full}
    live = [m for m in mock_drive(seconds=10).messages if "/cmd/" not in m.topic]
    moved = tuple(key["topic"].removeprefix("/car") for key in spelt.values())
    live = [
        m._replace(topic=m.topic.replace("/rccar", "/car")) if m.topic.endswith(moved) else m
        for m in live
    ]
    found = []
    for root in ("", "/recorded"):
        messages = [m._replace(topic=root + m.topic) for m in live]
        run = tmp_path / f"run{len(root)}"
        profile = {"base": "rccar", "sensors": spelt}
        take(write_mcap(run.with_suffix(".mcap"), messages), run, profile=profile)
        setups = [read_summary(bag).source.setup for bag in bags_in(RunDir(run).imports)]
        found.append((episodes_in(run), setups))
    assert found[0] == found[1]
    assert "collision" in {episode.end for episode in found[1][0]}


def test_a_profile_that_is_suggested_from_our_bag_names_the_live_topics(simulated):
    found = suggest_profile(simulated, quick_config()).found
    assert found.values["namespace"] == "/rccar"
    assert "It is a sampler's rollout" in found.unknown["base"]
