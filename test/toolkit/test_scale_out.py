"""Workers and a real Ray cluster give what one process does."""

import os
import signal
import socket
import time
from functools import partial
from pathlib import Path

import brief
import pytest
import ray

from cluster import ray_cluster
from commands import HEADLONG_FLAGS, as_json, rc_car_rl, result_of
from drives import policy_file
from rc_car_rl import RcCarError, collect, evaluate, load_config
from rc_car_rl.core.workers import spread
from rc_car_rl.run.directory import RunDir, bags_in
from test_collect_and_playback import episodes_in

pytestmark = pytest.mark.slow


def paths_of(evaluation):
    return [(drive.seed, drive.end, drive.poses.tolist()) for drive in evaluation.drives]


def test_two_workers_evaluate_and_collect_what_one_does(tmp_path):
    policy = policy_file(tmp_path)
    one, two = (evaluate(policy, episodes=6, workers=workers) for workers in (1, 2))
    assert paths_of(one) == paths_of(two)
    for workers in (1, 2):
        collect("random", tmp_path / f"{workers}", 200, workers=workers)
    assert episodes_in(tmp_path / "1") == episodes_in(tmp_path / "2")


def test_a_workers_mistake_is_its_own_message_and_its_death_is_clear(tmp_path):
    config = load_config(None, [f"sim.map={tmp_path / 'absent.yaml'}"])
    with pytest.raises(RcCarError, match=r"absent\.yaml"):
        evaluate("random", config, workers=2)
    with pytest.raises(RcCarError, match="a worker died"):
        list(spread(lambda: os._exit, [1, 1], 2))


def test_a_cluster_that_is_not_there_is_refused():
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unanswered.getsockname()[1]}"
        with pytest.raises(RcCarError, match="can't join the Ray cluster"):
            evaluate("random", ray=address)
    assert "ray extra" in rc_car_rl("eval", "random", "--ray", address, without=["ray"]).stderr


def test_a_ray_cluster_does_each_job_as_one_process_does(run, tmp_path, monkeypatch):
    """This is one test, since the cluster takes longer to start than each part takes."""
    monkeypatch.chdir(tmp_path)
    with ray_cluster() as address:
        evaluating = "eval", policy_file(tmp_path), "--episodes", 3
        assert as_json(*evaluating, "--ray", address) == result_of(*evaluating)
        ray.init(address, log_to_driver=False)
        try:
            both_nodes_work(address)
            a_killed_workers_drive_is_done_again(address)
            for name, cluster in (("alone", None), ("spread", address)):
                collect("random", name, 150, ray=cluster)
            assert episodes_in("alone") == episodes_in("spread")
            assert result_of("ingest", "run", "--out", "copy", "--ray", address)["steps"] == 120
            assert len(bags_in(RunDir("copy").imports)) == len(bags_in(run.bags))
            with pytest.raises(RcCarError, match="can't see"):
                list(spread(lambda: str, [1], ray=address, shared=Path("absent")))
            each_seed_is_learned_as_alone(address, monkeypatch)
        finally:
            ray.shutdown()


def both_nodes_work(address):
    def meet(job):
        Path(f"node-{ray.get_runtime_context().get_node_id()}").touch()
        while len(list(Path().glob("node-*"))) < 2:
            time.sleep(0.05)
        return ray.get_runtime_context().get_node_id()

    assert len(set(spread(lambda: meet, range(2), ray=address, shared=Path()))) == 2


def a_killed_workers_drive_is_done_again(address):
    def steer(mark, observation):
        if mark and observation["speed"][0] > 1 and not mark.exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return observation["image"][:1, 0, 0] / 500 - 0.2

    mark = Path("killed").absolute()
    survived = evaluate(partial(steer, mark), episodes=6, ray=address)
    assert mark.exists()
    assert paths_of(survived) == paths_of(evaluate(partial(steer, None), episodes=6))


def each_seed_is_learned_as_alone(address, monkeypatch):
    brief.shorten_the_ending(monkeypatch.setattr)
    monkeypatch.setattr("rc_car_rl.cli.outcome.learner", brief.learner)
    learning = "learn", "--minutes", 0.15, *HEADLONG_FLAGS, "--set", "planner.candidates=8"
    result = result_of(*learning, "--seeds", "1,2", "--out", "seeds", "--ray", address)
    alone = result_of(*learning, "--seed", 2, "--out", "two")
    assert [each["seed"] for each in result["runs"]] == [1, 2]
    assert episodes_in("seeds/seed-2") == episodes_in("two") != episodes_in("seeds/seed-1")
    assert result["runs"][1]["metres_per_crash"] == alone["metres_per_crash"]
