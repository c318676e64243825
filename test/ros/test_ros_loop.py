import array
import signal
import threading
import time

from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import JointState
from std_msgs.msg import UInt8MultiArray

from drives import HEADLONG, QUICK, quick_config, untrained_policy
from foreign import write_mcap
from imports import scripted
from peers import until
from rc_car_rl import read_episode
from rc_car_rl.core.files import write_whole
from rc_car_rl.core.progress import no_progress
from rc_car_rl.model.file import load_policy, pack_policy
from rc_car_rl.run.directory import RunDir, bags_in
from rc_car_rl.training.loops import train

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
PATIENT = "car.stale_s=3 gate.timeout_s=2"


def newest_driven(run):
    return max((summary.policy_versions[-1] for summary in run.driven()), default=0)


def test_from_mock_car_to_bag_to_trainer_to_a_swapped_policy_through_restarts(start, tmp_path):
    run = RunDir(tmp_path / "run")
    keys = [*QUICK, *HEADLONG, "trainer.updates_per_step=0.5"]
    shared = {"run_dir": str(run.path), "set": " ".join(keys)}
    start("mock_car", speed=7.0, mock=True, **shared)
    start("safety_gate", use_sim_time=True, **shared)
    sampler = start("sampler", use_sim_time=True, **shared)
    until(run.driven)
    trainer = start("trainer", **shared)
    until(lambda: len({v for summary in run.driven() for v in summary.policy_versions}) > 2)
    assert {summary.end for summary in run.driven()} == {"collision"}

    trainer.kill()
    count = len(run.driven())
    until(lambda: len(run.driven()) > count + 2)
    sampler.kill()
    sampler.wait()
    version, count = load_policy(run.sampler_policy).info.version, len(run.driven())
    sampler = start("sampler", use_sim_time=True, **shared)
    until(lambda: len(run.driven()) > count + 2)
    assert run.driven()[-1].policy_versions == [version]

    newest = run.newest_version()
    old = write_mcap(tmp_path / "old drives" / "a.mcap", scripted()).parent
    trainer = start("trainer", preload=f"'{old}' absent", **shared)
    until(lambda: newest_driven(run) > newest)
    assert "resuming after" in trainer.log
    assert "Loaded 1 of 2 recordings (50%), adding 19 steps" in trainer.log
    for node in (sampler, trainer):
        node.send_signal(signal.SIGINT)
        assert node.wait(60) == 0
    steps = 0
    for summary in run.driven():
        assert summary.steps_before == steps
        steps += summary.steps * (summary.kind == "train")


def test_a_sampler_swaps_to_its_runs_policies_in_mid_rollout_but_not_to_junk_or_a_strangers(
    start, peer, tmp_path
):
    # The car crawls, so that one rollout lasts the whole test.
    crawl = ["action.min_speed_mps=0.01", "action.max_speed_mps=0.01", "sampler.random_steps=0"]
    run, config = RunDir(tmp_path / "run"), quick_config(*crawl)
    strangers = peer.publisher("policy", UInt8MultiArray, LATCHED)

    def publish(version):
        data = pack_policy(untrained_policy(config, version))
        strangers.publish(UInt8MultiArray(data=array.array("B", data)))

    def has_taken(version):
        return (
            run.sampler_policy.exists() and load_policy(run.sampler_policy).info.version == version
        )

    publish(8)
    write_whole(run.policy_file(1), pack_policy(untrained_policy(config, 1)))
    patient = " ".join([*crawl, "car.stale_s=5", "gate.timeout_s=2"])
    start("mock_car")
    start("safety_gate", set=patient)
    assert peer.call("gate/arm")
    sampler = start("sampler", run_dir=str(run.path), set=patient)
    until(lambda: has_taken(1) and bags_in(run.bags) and "ignoring a policy" in sampler.log)
    publish(9)
    write_whole(run.policy_file(2), b"junk")
    until(lambda: "going on with policy 1" in sampler.log)
    write_whole(run.fleet_policy, pack_policy(untrained_policy(config, 3)))
    until(lambda: has_taken(3))
    time.sleep(3)
    sampler.send_signal(signal.SIGTERM)
    assert sampler.wait(60) == 0
    (episode,) = map(read_episode, bags_in(run.bags))
    versions = episode.policy_versions.tolist()
    assert (episode.end, run.driven()[0].simulated) == ("shutdown", True)
    assert (versions, set(versions)) == (sorted(versions), {1, 3})
    assert sampler.log.count("ignoring a policy") == 1


def test_after_a_change_of_speed_the_car_stands_and_says_why_until_the_trainer_remakes_its_policy(
    start, peer, run
):
    train(run, run.load_config(None, []), 1, threading.Event(), no_progress)
    count, requests = len(run.driven()), peer.listen("gate/request", JointState)
    faster = "action.min_speed_mps=1.5 action.max_speed_mps=1.5 trainer.updates_per_step=0.001"
    faster += " minutes=1"
    shared = {"run_dir": str(run.path), "set": faster, "mock": True}
    start("mock_car", speed=4.0, **shared)
    start("safety_gate", use_sim_time=True, **shared)
    sampler = start("sampler", use_sim_time=True, **shared)
    until(lambda: len(requests) > 40)
    assert not any(any(request.position[:2]) for request in requests)
    assert "made for action.min_speed_mps=1.2" in requests[-1].header.frame_id
    assert sampler.log.count("standing still") == 1
    start("trainer", **shared)
    until(lambda: len(run.driven()) > count)
    assert run.driven()[-1].policy_versions == [2]
    assert "ignoring a policy" not in sampler.log


def test_a_sampler_that_hears_nothing_rejoins_and_drives_on(start, peer, tmp_path):
    run = RunDir(tmp_path / "run")
    car = [start("mock_car"), start("safety_gate", set=PATIENT)]
    assert peer.call("gate/arm")
    sampler = start("sampler", run_dir=str(run.path), set="max_rollout_steps=4 car.stale_s=3")
    until(run.driven)
    for node in car:
        node.terminate()
        assert node.wait(60) == 0
    until(lambda: "joining ROS afresh" in sampler.log)
    count = len(run.driven())
    start("mock_car")
    start("safety_gate", set=PATIENT)
    until(lambda: "the gate is disarmed" in sampler.log.rpartition("afresh")[2])
    assert peer.call("gate/arm")
    until(lambda: len(run.driven()) > count)
    assert run.driven()[-1].steps_before == sum(s.steps for s in run.driven()[:-1])
