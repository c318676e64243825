"""`train` on a run that has been trained, and edited since."""

import pytest

from commands import printed, result_of
from drives import quick_config, record

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("unmeasured")]

SLOWLY = "--set", "trainer.updates_per_step=0.05"


@pytest.fixture
def trained(run):
    assert result_of("train", run.path, *SLOWLY)["new_updates"] == 6
    return run


def test_with_nothing_new_it_says_first_that_it_did_no_update(trained):
    assert printed("train", trained.path).startswith("No update was done")
    result = result_of("train", trained.path)
    assert (result["new_updates"], result["updates"]) == (0, 6)


@pytest.mark.parametrize("edit", ["--exclude", "--end timeout", "--crash-at 1", "--doubt"])
def test_after_an_edit_it_trains_on_the_edited_pools_once(trained, edit):
    rows = result_of("episodes", trained.path)["episodes"]
    name = next(row["name"] for row in rows if (row["side"], row["end"]) == ("train", "collision"))
    result_of("episodes", trained.path, name, *edit.split())
    result = result_of("train", trained.path)
    assert (result["new_updates"] >= 4, result["updates"]) == (True, 6 + result["new_updates"])
    assert result["policy"] == str(trained.policy_file(2))
    assert result_of("train", trained.path)["new_updates"] == 0


def test_an_edit_that_was_undone_asks_for_no_training(trained):
    result_of("episodes", trained.path, "--all", "--exclude")
    result_of("episodes", trained.path, "--all", "--restore")
    assert result_of("train", trained.path)["new_updates"] == 0


def test_new_steps_get_their_share_also_after_updates_past_the_cap(trained):
    result_of("train", trained.path, "--updates", 10)
    record(trained, quick_config("minutes=1", SLOWLY[1]))
    assert result_of("train", trained.path)["new_updates"] == 6
