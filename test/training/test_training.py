import copy
import csv
import os
import shutil
import threading
from pathlib import Path

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from drives import QUICK, quick_config, record
from folders import CONFIGS
from rc_car_rl import RcCarError, load_config
from rc_car_rl.bags.format import mcap_of
from rc_car_rl.core.progress import no_progress
from rc_car_rl.importing.drive import ReadOptions
from rc_car_rl.importing.ingest import ingest
from rc_car_rl.model.file import load_policy, unpack_policy
from rc_car_rl.model.optim import Adam
from rc_car_rl.run.directory import RunDir, bags_in
from rc_car_rl.run.entry import side_of
from rc_car_rl.run.policies import policy_path
from rc_car_rl.training import loops
from rc_car_rl.training.trainer import open_trainer

GO_ON = threading.Event()
BOOTSTRAPPED = (
    "model.members=2",
    "model.terminal_value=true",
    "model.discount=0.9",
    "trainer.target_first_update=5",
    "trainer.target_every_updates=6",
)
FIRST_DRIVE = CONFIGS / "first_drive.yaml"


def train(run, updates, *overrides):
    return loops.train(run, run.load_config(None, overrides), updates, GO_ON, no_progress)


def same_weights(a, b):
    return all(torch.equal(x, y) for x, y in zip(a.parameters(), b.parameters(), strict=True))


def test_our_adam_steps_and_names_its_state_as_torchs_class_does():
    theirs = copy.deepcopy(ours := torch.nn.Linear(3, 2))
    optimisers = Adam(ours, 0.1, 0), torch.optim.Adam(theirs.parameters(), 0.1, fused=True)
    for inputs in torch.linspace(-1, 2, 15).reshape(5, 3):
        for model, optimiser in zip((ours, theirs), optimisers, strict=True):
            model.zero_grad()
            model(inputs).square().sum().backward()
            optimiser.step()
    assert same_weights(ours, theirs)
    for key, value in optimisers[1].state[theirs.weight].items():
        assert torch.equal(optimisers[0].state[f"weight/{key}"], value)


def test_weight_decay_shrinks_weights_and_spares_biases():
    layer = torch.nn.Linear(3, 2)
    before = copy.deepcopy(layer)
    (0 * layer(torch.ones(3))).sum().backward()
    Adam(layer, 0.1, 0.5).step()
    assert torch.allclose(layer.weight, 0.95 * before.weight)
    assert torch.equal(layer.bias, before.bias)


def test_each_finished_bag_is_ingested_once_into_the_pool_that_its_id_decides(run):
    last = bags_in(run.bags)[-1] / "metadata.yaml"
    hidden = last.rename(run.path / "hidden")
    shutil.copytree(bags_in(run.bags)[0], run.bags / "renamed copy")
    with open_trainer(run, run.load_config(None, [])) as trainer:
        trainer.ingest(GO_ON)
        assert trainer.train.steps + trainer.holdout.steps < 120
        hidden.rename(last)
        trainer.ingest(GO_ON)
        trainer.ingest(GO_ON)
    shutil.rmtree(run.bags / "renamed copy")
    held_out = sum(s.steps for s in run.driven() if side_of(s.id, 0.3) == "holdout")
    assert 0 < held_out == trainer.holdout.steps == 120 - trainer.train.steps


def test_a_damaged_bag_goes_to_quarantine_with_its_reason_and_stops_nothing(run):
    damaged = mcap_of(bags_in(run.bags)[0])
    damaged.write_bytes(b"junk")
    assert 0 < train(run, 1).catalog.totals["steps"] < 120
    (kept,) = bags_in(run.quarantine)
    assert (mcap_of(kept).read_bytes(), damaged.exists()) == (b"junk", False)
    assert "has changed since it was recorded" in (kept / "reason.txt").read_text()


@pytest.mark.slow
def test_updates_wait_for_their_start_and_stop_at_their_cap(run):
    overrides = "trainer.updates_per_step=0.25", "trainer.start_after_steps=121"
    trainer = train(run, None, *overrides)
    assert (trainer.learner.updates, trainer.has_started) == (30, False)
    again = train(run, None)
    assert (again.learner.updates, again.publisher.version) == (30, trainer.publisher.version)


@pytest.mark.slow
def test_policies_come_at_intervals_and_at_the_end_with_their_figures(run):
    train(run, 50)
    infos = [load_policy(file).info for file in sorted(run.policies.iterdir())]
    assert [(info.version, info.updates) for info in infos] == [(1, 20), (2, 40), (3, 50)]
    rows = list(csv.DictReader((run.metrics / "train.csv").read_text().splitlines()))
    losses = [info.holdout["loss"] for info in infos]
    assert [float(row["holdout_loss"]) for row in rows] == pytest.approx(losses, abs=1e-5)
    assert all(float(row["update_s"]) > 0 for row in rows)
    events = EventAccumulator(str(run.metrics)).Reload().Tensors("holdout_loss")
    assert [event.step for event in events] == [20, 40, 50]


def test_an_empty_holdout_is_said_and_never_scored(tmp_path, caplog):
    record(run := RunDir(tmp_path), quick_config("minutes=0.1", "trainer.holdout_share=0"))
    train(run, 2)
    assert caplog.text.count("holdout is still empty") == 1
    assert load_policy(policy_path(run.path)).info.holdout == {}


@pytest.mark.slow
@pytest.mark.parametrize("keys", [(), BOOTSTRAPPED])
def test_a_resumed_trainer_ends_where_an_unbroken_one_does_even_without_its_cache(
    run, tmp_path, keys
):
    run.adopt(run.load_config(None, keys), drives=False)
    unbroken = train(RunDir(shutil.copytree(run.path, tmp_path / "other")), 30).learner
    train(run, 13)
    (run.cache / "bags").write_bytes(b"junk")
    (images,), (rows,) = run.cache.glob("*/images"), run.cache.glob("*/rows")
    images.write_bytes(bytes(40_000) + images.read_bytes()[40_000:-4000])
    rows.write_bytes(rows.read_bytes()[:-4000] + bytes(4000))
    resumed = train(run, 17).learner
    assert resumed.updates == 30
    assert same_weights(resumed.model, unbroken.model)
    assert same_weights(resumed.averaged, unbroken.averaged)


@pytest.mark.slow
def test_the_camera_is_measured_alike_wherever_the_trainer_was_stopped(tmp_path):
    record(run := RunDir(tmp_path / "run"), quick_config("minutes=0.35", "trainer.holdout_share=0"))
    other = RunDir(shutil.copytree(run.path, tmp_path / "other"))
    with open_trainer(other, other.load_config(None, [])) as unbroken:
        unbroken.ingest(GO_ON)
        unbroken.update()
        record(other, other.load_config(None, ["minutes=0.45"]))
        unbroken.ingest(GO_ON)
        unbroken.update()
    train(run, 1)
    shutil.copytree(other.bags, run.bags, dirs_exist_ok=True)
    resumed = train(run, 1)
    for role, model in resumed.learner.models.items():
        assert model.calibration == unbroken.learner.models[role].calibration
        assert (model.calibration.steps, resumed.train.steps) == (84, 108)
        assert same_weights(model, unbroken.learner.models[role])


@pytest.mark.slow
def test_a_damaged_checkpoint_is_kept_and_the_newest_policy_can_stand_in(run):
    trained = train(run, 5).learner
    run.checkpoint.write_bytes(b"junk")
    with pytest.raises(RcCarError, match="Move it aside"):
        train(run, 1)
    assert run.checkpoint.read_bytes() == b"junk"
    run.checkpoint.unlink()
    resumed = train(run, 0).learner
    assert resumed.updates == 5
    assert same_weights(resumed.model, trained.averaged)


@pytest.mark.slow
@pytest.mark.parametrize("harm", [Path.unlink, lambda file: file.write_bytes(b"junk")])
def test_a_lost_policy_is_made_afresh_from_the_checkpoint(run, harm):
    trained = train(run, 5).learner
    harm(policy_path(run.path))
    train(run, 0)
    policy = load_policy(policy_path(run.path))
    assert (policy.info.version, policy.info.steps) == (2, 120)
    assert same_weights(policy.model, trained.averaged)


@pytest.mark.slow
def test_training_never_changes_how_the_car_drives_and_follows_the_sampler(run, caplog):
    careful = load_config(FIRST_DRIVE, QUICK)
    with open_trainer(run, quick_config()) as trainer:
        run.adopt(careful, drives=True)
        trainer.publish()
    assert load_policy(policy_path(run.path)).info.action == careful.action
    loops.train(run, quick_config("trainer.batch_size=4"), 1, GO_ON, no_progress)
    ingest([], run, ReadOptions(quick_config("trainer.batch_size=4")))
    kept = load_config(run.config_file)
    assert (kept.gate, kept.reset, kept.action) == (careful.gate, careful.reset, careful.action)
    assert kept.trainer.batch_size == 4
    assert "gate.max_motor from 0.25 to 0.6" in caplog.text
    assert load_policy(policy_path(run.path)).info.action == careful.action

    run.adopt(quick_config(), drives=True)
    train(run, 0)
    assert load_policy(policy_path(run.path)).info.action == quick_config().action


def test_a_new_run_can_start_from_another_runs_policy_and_publishes_it_at_once(run, tmp_path):
    trained, published = train(run, 5).learner, []
    config = quick_config(f"trainer.init_policy={run.path}")
    with open_trainer(RunDir(tmp_path / "new"), config, published.append):
        assert same_weights(unpack_policy(published[0]).model, trained.averaged)
    config = quick_config(f"trainer.init_policy={run.path}", "model.hidden=32")
    with (
        pytest.raises(RcCarError, match="made for model"),
        open_trainer(RunDir(tmp_path / "b"), config),
    ):
        pass


def test_a_run_has_one_trainer_at_a_time(run):
    with run.held_by("trainer"), pytest.raises(RcCarError, match=f"trainer.* {os.getpid()}$"):
        train(run, 1)


def test_a_run_keeps_each_config_that_it_ran_with(run):
    train(run, 1, "trainer.batch_size=4")
    assert load_config(run.config_file).trainer.batch_size == 4
    assert load_config(run.path / "config.1.yaml").trainer.batch_size == 8


@pytest.mark.slow
@pytest.mark.parametrize("change", ["trainer.holdout_share=0.5", "step_s=0.2", "model.hidden=8"])
def test_a_change_that_would_move_the_split_or_orphan_the_model_is_refused(run, change):
    train(run, 1)
    before = run.config_file.read_bytes()
    with pytest.raises(RcCarError, match="must stay"):
        train(run, 1, change)
    assert run.config_file.read_bytes() == before


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_run_moves_between_cuda_and_the_cpu(run):
    assert train(run, 25, "trainer.device=cuda").learner.model.motion.constants.is_cuda
    assert train(run, 5, "trainer.device=cpu").learner.updates == 30
    assert train(run, 5, "trainer.device=auto").learner.updates == 35
