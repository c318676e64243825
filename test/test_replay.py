import tempfile
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drives import numbered_episode
from rc_car_rl import load_config
from rc_car_rl.core.config import ModelConfig
from rc_car_rl.replay.batches import Batches
from rc_car_rl.replay.cache import EpisodeCache
from rc_car_rl.replay.entry import Entry
from rc_car_rl.replay.pool import Pool
from rc_car_rl.replay.split import side_of

MODEL = ModelConfig(frames=3, horizon=4)
ENDS = st.sampled_from(["collision", "timeout", "takeover", "fault", "shutdown"])


@contextmanager
def pool_of(episodes, labelled=True):
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(EpisodeCache(Path(folder), SimpleNamespace(shape=(1, 2, 1)))) as cache,
    ):
        entries = []
        for number, (steps, end) in enumerate(episodes, 1):
            summary = SimpleNamespace(sha256=f"{number:x}")
            cache.add(summary, numbered_episode(number, steps, end))
            entries.append(Entry(Path(), summary, "train", end, labelled))
        yield Pool(cache, entries)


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


def test_mirroring_swaps_left_and_right_in_frames_state_and_actions():
    windows = all_windows([(2, "timeout")])
    windows.mirror(1)
    assert windows.images[:, -1].reshape(2, 2).tolist() == [[0, 1], [1, 1]]
    assert windows.states.tolist() == [[1, -1, 1, -1, 1], [1] * 5]
    assert windows.actions[:, 0].tolist() == [[-1, 1], [1, 2]]


def test_each_update_has_a_batch_of_its_own_half_mirrored_and_from_the_pool_as_it_is():
    config = load_config(None, ["trainer.batch_size=6"])
    batches = Batches(config)
    with pool_of([(200, "timeout")]) as pool, pool_of([(1, "collision")]) as other:
        drawn = [batches.batch(pool, update) for update in range(70)]
        assert len({batch.images.tobytes() for batch in drawn}) == 70
        assert all(batch.actions[:, 0, 0].tolist() == [-1, -1, -1, 1, 1, 1] for batch in drawn)
        assert np.array_equal(Batches(config).batch(pool, 37).images, drawn[37].images)
        assert batches.batch(other, 70).crashed.all()


def test_the_split_has_its_share_and_never_moves():
    ids = [f"bag-{n}" for n in range(5000)]
    assert np.mean([side_of(i, 0.1) == "holdout" for i in ids]) == pytest.approx(0.1, abs=0.015)
    # SHA-256("abc") starts with ba7816bf, which is 0.7284 of the way up.
    assert (side_of("abc", 0.728), side_of("abc", 0.729)) == ("train", "holdout")
