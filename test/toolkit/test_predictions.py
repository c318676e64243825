import math
import os
import shutil
import tracemalloc

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import calibration, metrics

from commands import result_of
from drives import policy_file, quick_config, record, student_file
from rc_car_rl import Dataset, RcCarError, evaluate_predictions
from rc_car_rl.model.file import load_policy
from rc_car_rl.model.network import Model, chance
from rc_car_rl.report import accuracy
from rc_car_rl.report.skill import skill_of
from rc_car_rl.report.takeover import takeover
from rc_car_rl.run.directory import RunDir
from rc_car_rl.toolkit import predictions
from rc_car_rl.toolkit.predictions import Predictions

CONFIG = quick_config("minutes=0.5", "max_rollout_steps=14", "model.hidden=8")
# With ties, and with values on the edges of the bins.
CHANCES = st.floats(1e-4, 1 - 1e-4) | st.sampled_from([0.1, 0.3, 0.5, 0.7])
CASES = st.lists(st.tuples(st.booleans(), CHANCES), min_size=1, max_size=40)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    run = RunDir(tmp_path_factory.mktemp("recorded"))
    record(run, CONFIG)
    run.policies.mkdir()
    policy_file(run.path, CONFIG).rename(run.policy_file(1))
    return run


@pytest.fixture
def run(recorded, tmp_path):
    return RunDir(shutil.copytree(recorded.path, tmp_path / "run"))


def made_up(samples, crashed, known=None):
    samples, crashed = np.asarray(samples, np.float32), np.asarray(crashed, bool)
    known = np.ones_like(crashed) if known is None else known
    return Predictions(samples, crashed, known, {"one": slice(0, len(samples))}, 0.25, False)


@pytest.mark.slow
@pytest.mark.parametrize("side", ["train", "holdout"])
def test_every_window_is_labelled_as_its_episode_ended(run, side):
    found = evaluate_predictions(run.path, side, samples=5)
    episodes = list(Dataset(run.path).episodes(side))
    assert found.samples.shape == (sum(map(len, episodes)), 5, 12)
    assert found.crashed.any()
    assert side == "holdout" or not found.known.all()
    for episode, windows in zip(episodes, found.episodes.values(), strict=True):
        reached = np.arange(len(episode))[:, None] + np.arange(1, 13)
        crashes = episode.end == "collision"
        assert np.array_equal(found.crashed[windows], crashes & (reached >= len(episode)))
        assert np.array_equal(found.known[windows], crashes | (reached <= len(episode)))
    assert (np.diff(found.samples) >= 0).all()
    # Dropout changes what is said of the ground in view, and a sharp turn may be out of it.
    assert found.samples.std(axis=1).max(axis=1).min() > 0


def test_without_dropout_each_member_is_one_sample_and_says_what_the_model_does(run, tmp_path):
    config = quick_config("model.hidden=8", "model.members=2", "model.dropout=0", "model.horizon=3")
    found = evaluate_predictions(run.path, "train", policy=(file := policy_file(tmp_path, config)))
    episode, model = next(Dataset(run.path).episodes("train")), load_policy(file).model
    images, states, actions = episode.images[:2], episode.states[1], episode.applied[None, 1:4]
    sight = model.see({"image": torch.tensor(images[None]), "state": torch.tensor(states[None])})
    said = chance(model.predict(sight, torch.tensor(actions[None])).cues["collision"])
    assert found.samples[1] == pytest.approx(said[:, 0, 0].detach().numpy(), abs=1e-6)


def test_the_cache_answers_until_the_policy_or_the_data_changes(run, tmp_path, monkeypatch):
    first = evaluate_predictions(run.path)
    with monkeypatch.context() as patch:
        patch.delattr(Model, "see")
        again = evaluate_predictions(run.path)
    assert (first.was_cached, again.was_cached) == (False, True)
    assert np.array_equal(first.samples, again.samples)
    other = evaluate_predictions(run.path, policy=policy_file(tmp_path, CONFIG, version=2))
    assert not np.array_equal(other.samples, first.samples)
    name = next(name for name, span in first.episodes.items() if first.crashed[span].any())
    result_of("episodes", run.path, name, "--end", "timeout")
    corrected = evaluate_predictions(run.path)
    assert not corrected.crashed[corrected.episodes[name]].any()
    result_of("episodes", run.path, name, "--exclude")
    assert evaluate_predictions(run.path).episodes.keys() == first.episodes.keys() - {name}


def test_a_damaged_cache_is_made_afresh_and_the_cache_stays_small(run, monkeypatch):
    monkeypatch.setattr(predictions, "_KEPT_IN_THE_CACHE", 2)
    expected = np.array(evaluate_predictions(run.path).samples)
    (file,) = (run.cache / "predictions").iterdir()
    whole = file.read_bytes()
    for damaged in (b"", whole[:-20], b"\xff" + whole[1:]):
        file.write_bytes(damaged)
        found = evaluate_predictions(run.path)
        assert not found.was_cached
        assert np.array_equal(found.samples, expected)
    os.utime(file, (0, 0))
    for samples in (1, 2):
        evaluate_predictions(run.path, samples=samples)
    assert (len(list(file.parent.iterdir())), file.exists()) == (2, False)


def test_a_run_that_cannot_be_written_to_is_left_as_it_is(run, monkeypatch):
    access = os.access
    monkeypatch.setattr(
        os, "access", lambda p, *how: run.path not in (p, *p.parents) and access(p, *how)
    )
    assert evaluate_predictions(run.path).samples.any()
    assert not (run.cache / "predictions").exists()


@pytest.mark.slow
def test_memory_holds_no_more_than_a_part_of_the_samples(run, monkeypatch):
    monkeypatch.setattr(predictions, "_MOST_WINDOWS_AT_ONCE", 4)
    monkeypatch.setattr(accuracy, "_AT_ONCE", 4)
    wide = quick_config("model.hidden=8", "model.horizon=64")
    file = policy_file(run.path, wide)
    skill_of(evaluate_predictions(run.path, "train", policy=file, samples=1))
    monkeypatch.setattr(predictions, "_sampled", lambda model, windows, *_: np.float32(0.5))
    tracemalloc.start()
    found = evaluate_predictions(run.path, "train", policy=file, samples=256)
    skill_of(found)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < found.samples.nbytes / 3


def test_an_empty_pool_has_no_windows_and_a_mistake_is_named(run, tmp_path):
    result_of("episodes", run.path, "--all", "--side", "train")
    assert evaluate_predictions(run.path).samples.shape == (0, 8, 12)
    for keys, message in (
        ({"side": "test"}, "'train' or 'holdout'"),
        ({"samples": 0}, "from 1 to 256"),
        ({"policy": student_file(tmp_path)}, "predicts nothing"),
        ({"policy": policy_file(tmp_path, quick_config("step_s=0.2"))}, "step_s 0.2"),
        ({"policy": tmp_path / "absent"}, "can't use the policy"),
    ):
        with pytest.raises(RcCarError, match=message):
            evaluate_predictions(run.path, **keys)


@pytest.mark.slow
@given(CASES)
def test_the_metrics_agree_with_scikit_learn(cases):
    labels, chances = map(np.array, zip(*cases, strict=True))
    found, truth = accuracy.horizon_of(labels, chances, 1, 0.25), labels.astype(int)
    assert found.brier == pytest.approx(metrics.brier_score_loss(truth, chances))
    assert found.log_loss == pytest.approx(metrics.log_loss(truth, chances, labels=[0, 1]))
    observed, predicted = calibration.calibration_curve(truth, chances, n_bins=10)
    assert found.reliability.observed == pytest.approx(observed)
    assert found.reliability.predicted == pytest.approx(predicted)
    if len(set(labels)) == 1:
        assert found.ranking is None
        return
    ranking = found.ranking
    assert ranking.auc == pytest.approx(metrics.roc_auc_score(truth, chances))
    assert ranking.average_precision == pytest.approx(
        metrics.average_precision_score(truth, chances)
    )
    false_alarms, recall, thresholds = metrics.roc_curve(truth, chances, drop_intermediate=False)
    assert ranking.false_alarm_rate == pytest.approx(false_alarms[1:])
    assert ranking.recall == pytest.approx(recall[1:])
    assert ranking.thresholds == pytest.approx(thresholds[1:])
    assert ranking.precision == pytest.approx(
        metrics.precision_recall_curve(truth, chances)[0][-2::-1]
    )


def test_a_pools_metrics_are_scikit_learns_on_the_windows_that_are_known():
    rng = np.random.default_rng(0)
    samples = np.sort(rng.uniform(0.01, 0.99, (5000, 4, 3)))
    crashed = rng.random((5000, 1)) < samples[:, 0] / 3
    known = crashed | (rng.random((5000, 3)) < 0.8)
    skill = skill_of(made_up(samples, crashed, known))
    for step, horizon in enumerate(skill.horizons):
        seen = known[:, step]
        labels, chances = crashed[seen, step], samples[seen, :, step].mean(axis=1)
        ranking = horizon.ranking
        assert ranking.auc == pytest.approx(metrics.roc_auc_score(labels, chances), abs=1e-5)
        assert horizon.brier == pytest.approx(metrics.brier_score_loss(labels, chances))
        assert len(ranking.recall) <= 200
        assert metrics.auc(ranking.false_alarm_rate, ranking.recall) == pytest.approx(
            ranking.auc, abs=2e-3
        )
    assert (skill.classes.crashed.sum(), skill.classes.safe.sum()) == (
        labels.sum(),
        (~labels).sum(),
    )
    errors, spreads = np.abs(labels - chances), samples[seen, :, 2].std(axis=1)
    assert skill.spread.correlation == pytest.approx(np.corrcoef(errors, spreads)[0, 1], abs=1e-5)
    overall = np.average(skill.spread.mean_absolute_error, weights=skill.spread.windows)
    assert overall == pytest.approx(metrics.mean_absolute_error(labels, chances))


def test_time_to_collision_is_off_by_as_much_as_the_predictions_are_late():
    samples = [[[0, 0, 0.1, 0.1]], [[0, 0.5, 0.5, 1]], [[1, 1, 1, 1]]]
    found = accuracy.time_to_crash(made_up(samples, [[1, 1, 1, 1], [0, 0, 0, 1], [0, 0, 0, 0]]))
    assert found.predicted_s.median == pytest.approx([0.75, 0.75])
    assert (found.windows, found.mean_error_s) == (2, pytest.approx((0.5 - 0.25) / 2))
    assert found.mean_absolute_error_s == pytest.approx((0.5 + 0.25) / 2)


@given(
    st.lists(st.tuples(st.lists(CHANCES, min_size=1, max_size=25), st.booleans()), max_size=6),
    CHANCES,
)
def test_the_takeover_curve_is_what_a_person_who_heeds_each_alarm_achieves(rollouts, any_threshold):
    def played(threshold):
        own = averted = 0
        for scores, crashed in rollouts:
            left, by_hand = 0, []
            for score in scores:
                left = 8 if score >= threshold else left - 1  # 2 s
                by_hand.append(left > 0)
            own += by_hand.count(False)
            averted += crashed and by_hand[-2:][0]  # 0.5 s
        return own / sum(len(scores) for scores, _ in rollouts), averted / found.crashes

    found = takeover([(np.array(scores), crashed) for scores, crashed in rollouts], 0.25)
    if not any(crashed for _, crashed in rollouts):
        assert found is None
        return
    assert (found.thresholds[0], found.averted[-1]) == (math.inf, 1)
    assert list(map(played, found.thresholds)) == list(
        zip(found.autonomy, found.averted, strict=True)
    )
    autonomy, averted = played(any_threshold)
    assert found.averted_at(autonomy) >= averted
