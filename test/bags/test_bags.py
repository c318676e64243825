import errno
import shutil
import struct
import threading
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rosbags.highlevel import AnyReader

from drives import planning_driver, quick_config, record, untrained_policy
from rc_car_rl import RcCarError, read_episode
from rc_car_rl.bags import recorder
from rc_car_rl.bags.format import mcap_of
from rc_car_rl.bags.recover import recover
from rc_car_rl.bags.steps import open_own_bag
from rc_car_rl.bags.trace import read_trace
from rc_car_rl.bags.writer import BagWriter
from rc_car_rl.core.config.sections import RewardConfig
from rc_car_rl.driving.sampler import resume_sampler
from rc_car_rl.env.sim_env import SimEnv
from rc_car_rl.run.directory import RunDir, bags_in


@pytest.fixture(scope="module")
def long_bag(tmp_path_factory):
    """A bag of a crash that was synced after every step, and its live episode."""
    run = RunDir(tmp_path_factory.mktemp("long"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recorder, "_SYNC_EVERY_S", 0)
        episodes = record(run, quick_config("minutes=0.3"))
    pairs = zip(bags_in(run.bags), episodes, strict=True)
    return max(pairs, key=lambda pair: (pair[1].end == "collision", len(pair[1])))


def copy_of(bag, tmp_path):
    shutil.rmtree(tmp_path / "copy", ignore_errors=True)
    return shutil.copytree(bag, tmp_path / "copy" / bag.name)


@pytest.mark.parametrize(
    "overrides", [[], ["observation.colour=false", "action.min_speed_mps=0.4"]]
)
@pytest.mark.slow
def test_episodes_read_back_equal_the_live_ones_bit_for_bit(tmp_path, overrides):
    small = "model.hidden=8", "planner.candidates=8"
    config = quick_config("minutes=0.4", "max_rollout_steps=9", *small, *overrides)
    run = RunDir(tmp_path)
    live = record(run, config, planning_driver(untrained_policy(config, 7), config))
    assert [read_episode(bag, config) for bag in bags_in(run.bags)] == live
    assert {episode.end for episode in live} == {"collision", "timeout"}
    assert {v for episode in live for v in episode.policy_versions} == {0, 7}
    assert live[0] != live[1]


def test_steps_read_back_keep_what_the_driver_meant_and_where_the_car_was(tmp_path, monkeypatch):
    live, add = [], recorder.Recorder.add

    def noting(self, step, messages):
        live.append(step)
        add(self, step, messages)

    monkeypatch.setattr(recorder.Recorder, "add", noting)
    run, config = RunDir(tmp_path), quick_config("minutes=0.02", "sampler.random_steps=0")
    policy = untrained_policy(config)
    policy.model.members[0].encoder.by_column.bias.data[12:] += 9  # It sees things a metre away.
    record(run, config, planning_driver(policy, config))
    stored = [step for bag in bags_in(run.bags) for step in open_own_bag(bag).steps()]
    assert [step.pose for step in stored] == [step.pose.tolist() for step in live]
    assert stored[0].intent is None
    assert any(step.intent.risk > 0 and step.intent.room_m < 2 for step in stored[1:])
    for read, driven in zip(stored[1:], live[1:], strict=True):
        assert read.intent.action[0] == driven.intent.action[0]
        assert read.intent[1:5] == driven.intent[1:5]
        assert read.intent.room_m == driven.intent.room_m


def test_a_trace_is_not_read_past_a_damaged_chunk(long_bag, tmp_path):
    bag = copy_of(long_bag[0], tmp_path)
    data = bytearray(mcap_of(bag).read_bytes())
    data[data.index(b"\x04\0\0\0zstd", len(data) // 3) - 1] ^= 1  # in its checksum
    mcap_of(bag).write_bytes(data)
    with pytest.raises(RcCarError, match="damaged"):
        read_trace(bag)


def test_a_bag_opens_in_rosbags_as_it_is(long_bag):
    bag, episode = long_bag
    with AnyReader([bag]) as reader:
        speeds = []
        for connection, _, data in reader.messages():
            message = reader.deserialize(data, connection.msgtype)
            if connection.topic == "/recorded/rccar/encoder/both":
                speeds.append(message.data)
        assert reader.topics["/rccar/rollout/step"].msgcount == len(episode) + 1
        assert reader.message_count == sum(1 for _ in reader.messages())
    assert speeds == episode.states[:, 2].tolist()


def test_images_and_rewards_are_derived_on_reading(long_bag):
    bag, live = long_bag
    episode = read_episode(bag, quick_config("observation.width=32", "observation.colour=false"))
    assert episode.images.shape == (len(live) + 1, 36, 32, 1)
    rewards = episode.rewards(RewardConfig(collision_penalty=5))
    assert rewards.tolist() == [*live.states[1:-1, 2].tolist(), -5]


@pytest.mark.slow
@given(st.floats(0, 1, exclude_max=True), st.integers(1, 255))
def test_any_changed_byte_is_refused(long_bag, tmp_path, place, mask):
    bag = copy_of(long_bag[0], tmp_path)
    data = bytearray(mcap_of(bag).read_bytes())
    data[int(place * len(data))] ^= mask
    mcap_of(bag).write_bytes(data)
    with pytest.raises(RcCarError, match="damaged"):
        read_episode(bag)


@pytest.mark.parametrize("damage", [b"\x07", b"\x46", b"\x0e", None])
def test_recovery_never_joins_the_steps_on_either_side_of_a_lost_chunk(long_bag, tmp_path, damage):
    bag, live = copy_of(long_bag[0], tmp_path), long_bag[1]
    (bag / "metadata.yaml").unlink()
    data, at, chunks = bytearray(mcap_of(bag).read_bytes()), 8, []
    while len(chunks) < 8:
        kind, length = struct.unpack_from("<BQ", data, at)
        chunks += [at] * (kind == 6)
        before, at = at, at + 9 + length
        if kind == 7:
            index = before
    if damage:  # of the chunk's kind
        data[chunks[-1]] = ord(damage)
    else:  # the index before it swallows it
        struct.pack_into("<Q", data, index + 1, at - index - 9)
    mcap_of(bag).write_bytes(data)
    steps = recover(bag).steps
    assert 4 <= steps <= 7 < len(live) - 2
    assert np.array_equal(read_episode(bag).images, live.images[: steps + 1])


@given(st.floats(0, 1))
def test_a_bag_cut_anywhere_is_recovered_up_to_the_cut(long_bag, tmp_path, share):
    bag, live = copy_of(long_bag[0], tmp_path), long_bag[1]
    (bag / "metadata.yaml").unlink()
    whole = mcap_of(bag).read_bytes()
    mcap_of(bag).write_bytes(cut := whole[: int(share * len(whole))])
    try:
        steps = recover(bag).steps
    except RcCarError:
        assert share < 0.2
        assert mcap_of(bag).read_bytes() == cut
        return
    episode = read_episode(bag)
    assert steps == len(episode) >= share * len(live) - 3
    assert np.array_equal(episode.images, live.images[: steps + 1])
    assert episode.end == ("collision" if steps == len(live) else "fault")
    assert mcap_of(bag).with_suffix(".cut").read_bytes() == cut


@pytest.mark.parametrize("text", ["", "a: [", "- 1", "[" * 500_000], ids=len)
def test_damaged_metadata_is_named(long_bag, tmp_path, text):
    (copy_of(long_bag[0], tmp_path) / "metadata.yaml").write_text(text)
    with pytest.raises(RcCarError, match=r"its metadata\.yaml is"):
        read_episode(tmp_path / "copy" / long_bag[0].name)


def test_a_bag_that_is_being_written_is_neither_read_nor_recovered(long_bag, tmp_path):
    start = open_own_bag(long_bag[0]).start
    with closing(BagWriter(tmp_path / "b" / "b_0.mcap", start, 1)):
        for use in (read_episode, recover):
            with pytest.raises(RcCarError, match="still being written"):
                use(tmp_path / "b")
    with pytest.raises(RcCarError, match="unfinished"):
        read_episode(tmp_path / "b")


def test_driving_goes_on_while_the_disk_hangs(tmp_path, monkeypatch):
    disk = threading.Event()
    monkeypatch.setattr(BagWriter, "sync", lambda self: disk.wait())
    run = RunDir(tmp_path)
    sampler = resume_sampler(run, SimEnv(), 0, simulated=True)
    live = [sampler.drive().episode for _ in range(3)]
    assert run.driven() == []
    disk.set()
    sampler.recorder.close()
    assert [read_episode(bag) for bag in bags_in(run.bags)] == live


def test_a_full_disk_stops_the_car_with_a_clear_error(tmp_path, monkeypatch):
    def full(self):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(BagWriter, "sync", full)
    env = SimEnv()
    sampler = resume_sampler(RunDir(tmp_path), env, 0, simulated=True)
    with pytest.raises(RcCarError, match="No space left"), closing(sampler.recorder):
        for _ in range(1000):
            sampler.drive()
    assert env.body.motor == 0
