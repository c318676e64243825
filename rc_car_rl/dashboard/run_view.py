"""A run's rollouts, for the page: what there is, and the user's edits. This needs no ROS."""

import hashlib
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from rc_car_rl.bags.format import is_finished, read_summary
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import BagError, RcCarError
from rc_car_rl.dashboard.bag_frames import NotFound
from rc_car_rl.dashboard.learning import loss_curves, policies_of, progress_of
from rc_car_rl.dashboard.listing import DISCARDED, EVALUATION, Listing, Wanted, is_editable
from rc_car_rl.run.catalog import Catalog
from rc_car_rl.run.crash_marks import mark_crash, unmark
from rc_car_rl.run.directory import RunDir, bags_in
from rc_car_rl.run.disk_left import LOW_HOURS, disk_left
from rc_car_rl.run.edits import Edit, add_edits
from rc_car_rl.run.entry import Entry
from rc_car_rl.run.episode_facts import facts_of

_SKIPPED_SHOWN = 20


class RunView:
    """Answers the page's requests about a run, from a catalog that it keeps up to date.

    It is for one thread at a time, and reads nothing until it is asked.
    An edit's ``seen`` is the ``revision`` of the rollout as the person saw it, if it matters.
    """

    def __init__(self, run: RunDir, config: Config, stop: threading.Event) -> None:
        self._run, self._config, self._stop = run, config, stop
        self._catalog: Catalog | None = None
        self._runs_config = config
        self._config_ns: int | None = None
        self._aside: dict[Path, Entry] = {}
        self._listing = Listing([], run.imports)
        self._progress = progress_of(self._listing)

    def overview(self) -> dict[str, Any]:
        catalog = self._refreshed()
        run, namespace = self._run, self._config.car.namespace
        driven = filter(is_editable, reversed(self._listing.driven))
        last = next((entry for entry in driven if entry.summary.namespace == namespace), None)
        disk = disk_left(run, self._runs_config)
        return {
            "name": run.path.resolve().name,
            "namespace": namespace,
            "totals": catalog.totals | catalog.aside,
            **self._progress,
            "losses": loss_curves(run.metrics),
            "policies": policies_of(run),
            "disk": disk._asdict() | {"is_low": disk.hours < LOW_HOURS},
            "last": last and self._facts(last),
            "skipped": [f"{bag.name}: {why}" for bag, why in catalog.skipped[:_SKIPPED_SHOWN]],
        }

    def page(self, wanted: Wanted) -> dict[str, Any]:
        self._refreshed()
        return self._listing.page(wanted, self._facts)

    def entry(self, name: str) -> Entry:
        self._refreshed()
        if name not in self._listing.by_name:
            raise NotFound("the run has no such rollout")
        return self._listing.by_name[name]

    def frame_in_bag(self, name: str, number: int) -> tuple[Path, int]:
        """Return a frame's bag, and its number there. No edit changes those, so this is quick."""
        entry = self._listing.by_name.get(name)
        if not entry or number > entry.steps:
            entry = self.entry(name)
        if not 0 <= number <= entry.steps:
            raise NotFound("the rollout has no such frame")
        return entry.bag, entry.piece.first + number

    def facts(self, name: str) -> dict[str, Any]:
        return self._facts(self.entry(name))

    def edit(self, name: str, seen: str | None, changes: dict[str, Any]) -> dict[str, Any]:
        add_edits(self._run, [Edit.of(self._to_edit(name, seen), **changes)])
        return self.facts(name)

    def mark(self, name: str, seen: str | None, steps: int) -> dict[str, Any]:
        entry = self._to_edit(name, seen)
        mark_crash(self._run, self._runs_config, entry, steps)
        return self.facts(name)

    def unmark(self, name: str, seen: str | None) -> dict[str, Any]:
        unmark(self._run, self._to_edit(name, seen))
        return self.facts(name)

    def _to_edit(self, name: str, seen: str | None) -> Entry:
        entry = self.entry(name)
        if not is_editable(entry):
            raise RcCarError("this rollout is never trained on, so it takes no edit")
        if seen not in (None, _revision(entry)):
            raise RcCarError("this rollout was edited elsewhere meanwhile; look again first")
        return entry

    def _facts(self, entry: Entry) -> dict[str, Any]:
        summary = entry.summary
        return facts_of(entry) | {
            "side": entry.side if is_editable(entry) else None,
            "editable": is_editable(entry),
            "imported": entry.bag.parent == self._run.imports,
            "revision": _revision(entry),
            "bag_name": summary.copy_name,
            "followed_by": self._listing.follower_of(entry),
            "steps_until_clear": self._listing.steps_until_clear(entry),
            "step_s": summary.step_s,
            "max_steer_rad": summary.max_steer_rad,
            "policy_versions": summary.policy_versions,
            "namespace": summary.namespace,
            "simulated": summary.simulated,
        }

    def _refreshed(self) -> Catalog:
        run, config_ns = self._run, None
        with suppress(OSError):
            config_ns = run.config_file.stat().st_mtime_ns
        # The pools go by the run's own config, which a sampler may write after this has started.
        if not self._catalog or config_ns != self._config_ns:
            self._runs_config = run.own_config(self._config)
            self._catalog = Catalog(run, self._runs_config, "guest")
            self._config_ns = config_ns
        if self._catalog.refresh(self._stop) | self._refresh_aside():
            entries = *self._catalog.entries, *self._catalog.freed, *self._aside.values()
            self._listing = Listing(entries, run.imports)
            self._progress = progress_of(self._listing)
        return self._catalog

    def _refresh_aside(self) -> bool:
        """List the evaluations and the discarded bags, and return whether they have changed."""
        statuses = {self._run.drives["eval"]: EVALUATION, self._run.discarded: DISCARDED}
        known, self._aside = self._aside, {}
        for bag in bags_in(*statuses):
            if bag in known:
                self._aside[bag] = known[bag]
            elif is_finished(bag):
                with suppress(BagError):
                    self._aside[bag] = Entry.whole(bag, read_summary(bag), statuses[bag.parent])
        return known.keys() != self._aside.keys()


def _revision(entry: Entry) -> str:
    """Return a word that changes with whatever a person goes by when they edit this rollout."""
    shown = entry.name, entry.content, entry.is_marked, entry.status, entry.why
    return hashlib.sha256(repr(shown).encode()).hexdigest()[:16]
