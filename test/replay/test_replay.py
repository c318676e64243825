import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drives import numbered_episode, pool_of
from rc_car_rl import load_config
from rc_car_rl.core.config.learning import ModelConfig
from rc_car_rl.core.config.observation import ObservationConfig
from rc_car_rl.core.episode import Step, build_episode
from rc_car_rl.core.observation import HEADING, SPEED, InputSpec, input_specs, inputs_of
from rc_car_rl.env import spaces
from rc_car_rl.replay import cache
from rc_car_rl.replay.batches import Batches
from rc_car_rl.replay.draws import Draws
from rc_car_rl.replay.examples import examples_at
from rc_car_rl.replay.labellers import Labellers
from rc_car_rl.run.entry import side_of

MODEL = ModelConfig(frames=3, horizon=4)
NAN = np.nan
ENDS = st.sampled_from(["collision", "timeout", "takeover", "fault", "shutdown"])


def all_windows(episodes, labelled=True):
    with pool_of(episodes, labelled) as pool:
        return pool.windows(np.arange(pool.steps), MODEL, np.random.default_rng(0))


@given(st.lists(st.tuples(st.integers(1, 9), ENDS), min_size=1, max_size=8))
def test_windows_stay_in_their_episode_and_never_call_an_unseen_future_safe(episodes):
    windows, row = all_windows(episodes), 0
    for number, (steps, end) in enumerate(episodes, 1):
        for step in range(steps):
            frames = [[number, max(0, step - back)] for back in (2, 1, 0)]
            assert windows.images[row].reshape(3, 2).tolist() == frames
            for ahead in range(4):
                reached = step + ahead + 1
                if reached <= steps:
                    assert windows.actions[row, ahead].tolist() == [number, reached]
                assert windows.known[row, ahead] == (reached <= steps or end == "collision")
                assert windows.crashed[row, ahead] == (reached >= steps and end == "collision")
            row += 1
    assert row == len(windows.images)


def test_actions_after_a_crash_are_drawn_and_not_padded():
    windows = all_windows([(1, "collision")] * 30)
    assert len(np.unique(windows.actions[:, 1:, 0])) > 20
    assert windows.actions.all()


def test_no_future_is_known_where_nothing_would_have_told_of_a_crash():
    windows = all_windows([(6, "timeout")], labelled=False)
    assert (windows.known.any(), windows.driven[0].all()) == (False, True)


def all_examples(episodes, *overrides, **facts):
    config = load_config(None, ["model.horizon=3", *overrides])
    with pool_of(episodes, **facts) as pool:
        steps, rng = np.arange(pool.steps), np.random.default_rng(0)
        return examples_at(pool, steps, config, Labellers({}), rng)


def assert_labels(examples, cue, expected):
    np.testing.assert_allclose(examples.labels[cue][:, 0], expected, atol=1e-5)


def test_speed_and_heading_are_labelled_until_the_crash_and_across_the_wrap():
    episode = numbered_episode(1, 3, "collision")
    episode.states[:, HEADING] = 3.0, -3.1, -3.0, 0
    episode.states[:, SPEED] = 0, 1, 2, 0
    examples, turn = all_examples([episode]), 2 * np.pi - 6.1
    assert_labels(examples, "speed", [[1, 2, NAN], [2, NAN, NAN], [NAN] * 3])
    assert_labels(examples, "heading", [[turn, turn + 0.1, NAN], [0.1, NAN, NAN], [NAN] * 3])


def test_a_heading_that_never_changes_is_unknown():
    assert np.isnan(all_examples([(5, "timeout")]).labels["heading"]).all()


def test_a_takeover_is_labelled_as_a_crash_is_but_handing_the_car_back_is_none():
    assert_labels(all_examples([(2, "takeover")]), "takeover", [[0, 1, 1], [1, 1, 1]])
    assert_labels(all_examples([(2, "timeout")]), "takeover", [[0, 0, NAN], [0, NAN, NAN]])
    assert np.isnan(all_examples([(2, "takeover")], human=True).labels["takeover"]).all()


@given(st.integers(1, 9), ENDS, st.integers(1, 3), st.integers(0, 4))
def test_the_values_label_is_what_was_seen_and_bootstraps_from_the_last_frame_seen(
    steps, end, horizon, further
):
    keys = f"model.{horizon=}", f"trainer.label_horizon={horizon + further}", "model.discount=0.5"
    bootstrap = all_examples([(steps, end)], "model.terminal_value=true", *keys).bootstrap
    for start in range(steps):
        at, discount, seen = start + horizon, 0.5, 0.0
        if at > steps or (at == steps and end == "collision"):
            assert np.isnan(bootstrap.seen[start])
            continue
        while at < min(steps, start + horizon + further):
            at += 1
            is_crash = at == steps and end == "collision"
            seen, discount = discount * is_crash, discount * 0.5 * (not is_crash)
        assert (bootstrap.seen[start], bootstrap.discount[start]) == (seen, discount)
        assert bootstrap.inputs["image"][start].ravel().tolist() == [1, at]


def test_mirroring_swaps_left_and_right_in_frames_states_actions_and_labels():
    episode = numbered_episode(1, 4, "timeout")
    episode.states[:, HEADING] = np.arange(5) / 8 + 1
    keys = "model.terminal_value=true", "model.discount=0.5"
    examples = all_examples([episode], *keys)
    examples.mirror(slice(1), input_specs(ObservationConfig()), MODEL)
    assert examples.inputs["image"][:2, -1].reshape(2, 2).tolist() == [[0, 1], [1, 1]]
    assert examples.bootstrap.inputs["image"][:2, -1].reshape(2, 2).tolist() == [[3, 1], [1, 4]]
    assert examples.inputs["state"][:2].tolist() == [[1, -1, 1, -1, 1], [1, 1.125, 1, 1, 1]]
    assert examples.actions[:2, 0, 0].tolist() == [[-1, 1], [1, 2]]
    assert examples.labels["heading"][:2, 0, 0] == pytest.approx([-0.125, 0.125])
    assert examples.labels["speed"][:2, 0, 0].tolist() == [1, 1]


def batches_for(*overrides):
    return Batches(load_config(None, overrides), Labellers({}))


def test_each_update_has_a_batch_of_its_own_half_mirrored_and_from_the_pool_as_it_is():
    batches, again = (batches_for("trainer.batch_size=6") for _ in range(2))
    with pool_of([(200, "timeout")]) as pool, pool_of([(1, "collision")]) as other:
        drawn = [batches.batch(pool, update) for update in range(70)]
        assert len({batch.inputs["image"].tobytes() for batch in drawn}) == 70
        assert all(batch.actions[:, 0, 0, 0].tolist() == [1, -1] * 3 for batch in drawn)
        assert np.array_equal(again.batch(pool, 37).inputs["image"], drawn[37].inputs["image"])
        assert batches.batch(other, 70).labels["collision"].all()


@pytest.mark.parametrize("stacked", [True, False])
def test_one_more_array_in_the_spec_reaches_the_space_the_cache_and_a_batch(monkeypatch, stacked):
    scan = InputSpec((3,), np.float32, 0, 30, stacked, mirrored=lambda scans: scans[..., ::-1])
    for reader in (cache, spaces):
        monkeypatch.setattr(reader, "input_specs", lambda *a: input_specs(*a) | {"scan": scan})
    config = load_config(None, ["model.frames=2", "trainer.batch_size=16"])
    space, steps = spaces.observation_space(config), []
    for number in range(6):
        action = np.array((0.1, number), np.float32)
        ranges = np.array((number, 10, 20), np.float32)
        steps.append(Step(inputs_of(space.sample()) | {"scan": ranges}, action, action))
    episode = build_episode(steps, "timeout")
    assert episode.observation(2) in space

    with pool_of([episode]) as pool:
        assert pool.episode(0) == episode
        batch = Batches(config, Labellers({})).batch(pool, 0)
    for row, scans in enumerate(batch.inputs["scan"]):
        step = batch.actions[row, 0, 0, 1] - 1
        expected = np.array([(max(step - 1, 0), 10, 20), (step, 10, 20)])
        if row % 2:
            expected = expected[:, ::-1]
        assert scans.tolist() == (expected if stacked else expected[-1]).tolist()


def shares(steps, weights, count):
    return np.bincount(steps, weights, count) / weights.sum()


@pytest.mark.parametrize(("mode", "share"), [("uniform", 0.07), ("crashes", 0.3 + 0.7 * 0.07)])
def test_a_set_share_is_from_just_before_crashes_and_the_weights_undo_that(mode, share):
    draws = Draws(load_config(None, [f"replay.{mode=}", "model.horizon=5"]))
    with pool_of([(2, "collision"), (48, "timeout"), (50, "collision")]) as pool:
        steps, weights = draws.draw(pool, 200_000, 0, np.random.default_rng(0))
    assert np.isin(steps, [0, 1, *range(95, 100)]).mean() == pytest.approx(share, abs=0.005)
    assert shares(steps, weights, 100) == pytest.approx(np.full(100, 0.01), rel=0.1)


def test_priorities_follow_the_errors_outlast_a_new_pool_and_are_undone_as_beta_rises():
    keys = "replay.mode=prioritised", "replay.alpha=0.5", "replay.beta=[[0, 0], [10, 1]]"
    draws, rng = Draws(load_config(None, keys)), np.random.default_rng(0)
    with pool_of([(2, "timeout")]) as pool, pool_of([(2, "timeout"), (1, "timeout")]) as grown:
        draws.draw(pool, 1, 0, rng)
        draws.note(np.array([0, 1]), np.array([0.99, 8.99]))
        first, last = (shares(*draws.draw(grown, 100_000, update, rng), 3) for update in (0, 10))
    assert first == pytest.approx([1 / 7, 3 / 7, 3 / 7], abs=0.01)
    assert last == pytest.approx([1 / 3] * 3, abs=0.01)


def test_each_member_has_its_own_resample_of_whole_episodes():
    keys = "model.members=3", "replay.mode=uniform", "trainer.batch_size=2000"
    with pool_of([(3, "timeout")] * 200) as pool:
        batch = batches_for(*keys).batch(pool, 0)
        assert (batches_for(*keys, "replay.bootstrap=false").batch(pool, 0).weights == 1).all()
    rows = np.unique(np.column_stack((abs(batch.actions[:, 0, 0, 0]), batch.weights)), axis=0)
    assert len(rows) == 200
    assert (rows[:, 1:] == 0).mean(axis=0) == pytest.approx([np.exp(-1)] * 3, abs=0.1)
    assert abs(np.corrcoef(rows[:, 1], rows[:, 2])[0, 1]) < 0.25


def test_the_split_has_its_share_and_never_moves():
    ids = [f"bag-{n}" for n in range(5000)]
    assert np.mean([side_of(i, 0.1) == "holdout" for i in ids]) == pytest.approx(0.1, abs=0.015)
    # SHA-256("abc") starts with ba7816bf, which is 0.7284 of the way up.
    assert (side_of("abc", 0.728), side_of("abc", 0.729)) == ("train", "holdout")
