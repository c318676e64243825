"""The cap on updates: so many for each collected step, and more after the pools are edited."""

import logging
from typing import TYPE_CHECKING

from xxhash import xxh3_64_intdigest

from rc_car_rl.core.config.sections import Config
from rc_car_rl.run.catalog import Catalog
from rc_car_rl.run.directory import RunDir

if TYPE_CHECKING:  # the report imports this module, and torch takes seconds
    from rc_car_rl.training.learner import Learner

log = logging.getLogger(__name__)


def usable_steps(catalog: Catalog, config: Config) -> int:
    """Return the steps that are learned from. A teacher can use those with no collision signal."""
    return catalog.labelled_steps + config.teacher.enabled * catalog.aside["unlabelled_steps"]


def updates_left(learner: "Learner", catalog: Catalog, config: Config) -> int:
    """Return how far the updates are below their cap. It is negative where they ran past it."""
    cap = learner.relabelled_at + int(
        usable_steps(catalog, config) * config.trainer.updates_per_step
    )
    return cap - learner.updates


def follow_pools(learner: "Learner", catalog: Catalog, run: RunDir, config: Config) -> None:
    """Raise the cap where the pools differ from those that the learner has learned from.

    What was learned from an episode that has since been excluded or corrected is spread over
    all the weights, so the whole cap is owed again. A new episode is owed its own share, even
    where the updates have run past the cap.
    """
    steps = steps_by_episode(catalog, config)
    if learner.episodes is None:  # so any edit may be news to it
        changed_steps = catalog.aside["odd_steps"] + catalog.aside["converted_steps"]
        is_edited = run.edits.exists() or changed_steps > 0
    else:
        is_edited = not learner.episodes <= steps.keys()
        new_steps = sum(steps[episode] for episode in steps.keys() - learner.episodes)
        if share := int(new_steps * config.trainer.updates_per_step):
            learner.relabelled_at += max(0, share - updates_left(learner, catalog, config))
    if is_edited and learner.updates:
        log.info("the pools have been edited, so the model trains on them afresh")
        learner.relabelled_at = learner.updates
    learner.episodes = set(steps)


def steps_by_episode(catalog: Catalog, config: Config) -> dict[int, int]:
    """Return the steps of each episode that is learned from, by a hash that any edit changes."""
    return {
        xxh3_64_intdigest(f"{entry.content} {entry.side}".encode()): entry.steps
        for entry in catalog.entries
        if (entry.labelled or config.teacher.enabled) and entry.status in ("pooled", "dropped")
    }
