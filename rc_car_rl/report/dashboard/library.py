"""A run's rollouts, for the page: what there is, and the user's edits. This needs no ROS."""

import threading
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from rc_car_rl.bags.format import is_finished, read_summary
from rc_car_rl.core.config import Config
from rc_car_rl.core.episode import End
from rc_car_rl.core.errors import BagError, RcCarError
from rc_car_rl.replay.entry import Entry, Piece
from rc_car_rl.report.dashboard.learning import driving_curve, loss_curves
from rc_car_rl.report.dashboard.reel import NotFound
from rc_car_rl.training.catalog import Catalog
from rc_car_rl.training.edits import Edit, add_edits
from rc_car_rl.training.metrics import CSV_NAME
from rc_car_rl.training.run_dir import RunDir, bags_in
from rc_car_rl.training.selection import facts_of

Show = Literal["all", "crashes", "excluded"]

_SKIPPED_SHOWN = 20
# Bags that are never trained on, and so take no edit.
_EVALUATION, _DISCARDED = "evaluation", "discarded"


class Library:
    """For one thread at a time. It reads nothing until it is asked."""

    def __init__(self, run: RunDir, config: Config, stop: threading.Event) -> None:
        self._run, self._config, self._stop = run, config, stop
        self._catalog: Catalog | None = None
        self._config_ns: int | None = None
        self._aside: dict[Path, Entry] = {}
        self._entries: dict[str, Entry] = {}  # newest first
        self._curve: list[dict[str, float]] = []

    def overview(self) -> dict[str, Any]:
        catalog, run, namespace = self._refreshed(), self._run, self._config.car.namespace
        driven = filter(self._is_driven, self._entries.values())
        last = next((entry for entry in driven if entry.summary.namespace == namespace), None)
        return {
            "name": run.path.resolve().name,
            "namespace": namespace,
            # Then its trainer has a copy of its own, which no edit here reaches.
            "uploads": (run.path / ".uploader.lock").exists(),
            "totals": catalog.totals | catalog.aside,
            "driving": self._curve,
            "losses": loss_curves(run.metrics / CSV_NAME),
            "last": last and _facts(last),
            "skipped": [f"{bag.name}: {why}" for bag, why in catalog.skipped[:_SKIPPED_SHOWN]],
        }

    def page(self, show: Show, offset: int, limit: int) -> dict[str, Any]:
        self._refreshed()
        entries = list(self._entries.values())
        if show == "crashes":
            entries = [entry for entry in entries if entry.end == "collision"]
        elif show == "excluded":
            entries = [entry for entry in entries if entry.status == "excluded"]
        return {"total": len(entries), "rollouts": list(map(_facts, entries[offset:][:limit]))}

    def entry(self, name: str) -> Entry:
        if name not in self._entries:
            self._refreshed()
        if name not in self._entries:
            raise NotFound("the run has no such rollout")
        return self._entries[name]

    def facts(self, name: str) -> dict[str, Any]:
        self._refreshed()
        return _facts(self.entry(name))

    def edit(self, name: str, excluded: bool | None, end: End | None) -> dict[str, Any]:
        if not self.facts(name)["editable"]:
            raise RcCarError("this rollout is never trained on, so it takes no edit")
        add_edits(self._run, [Edit(episode=name, excluded=excluded, end=end)])
        return self.facts(name)

    def _refreshed(self) -> Catalog:
        run, config_ns = self._run, None
        with suppress(OSError):
            config_ns = run.config_file.stat().st_mtime_ns
        # The pools go by the run's own config, which a sampler may write after this has started.
        if not self._catalog or config_ns != self._config_ns:
            config = run.load_config(None, []) if config_ns else self._config
            self._catalog, self._config_ns = Catalog(run, config, "guest"), config_ns
        if self._catalog.refresh(self._stop) | self._refresh_aside():
            entries = sorted((*self._catalog.entries, *self._aside.values()), key=self._age)
            self._entries = {entry.name: entry for entry in reversed(entries)}
            driven = [e for e in entries if self._is_driven(e) and e.status != "excluded"]
            self._curve = driving_curve([entry for entry in driven if not entry.summary.human])
        return self._catalog

    def _refresh_aside(self) -> bool:
        statuses = {self._run.drives["eval"]: _EVALUATION, self._run.discarded: _DISCARDED}
        known, self._aside = self._aside, {}
        for bag in bags_in(*statuses):
            if bag in known:
                self._aside[bag] = known[bag]
            elif is_finished(bag):
                with suppress(BagError):
                    summary, status = read_summary(bag), statuses[bag.parent]
                    self._aside[bag] = Entry(
                        bag, summary, Piece.whole(summary), "train", summary.end, True, status
                    )
        return known.keys() != self._aside.keys()

    def _is_driven(self, entry: Entry) -> bool:
        """For training, by one of this run's cars."""
        return entry.bag.parent in (self._run.bags, self._run.uploads)

    def _age(self, entry: Entry) -> tuple[bool, str, int, str]:
        """Imports count as older than any drive. No clock is compared."""
        summary, source = entry.summary, entry.summary.source
        place = (source.path, source.frames[0]) if source else ("", summary.steps_before)
        return entry.bag.parent != self._run.imports, *place, entry.name


def _facts(entry: Entry) -> dict[str, Any]:
    summary, is_editable = entry.summary, entry.status not in (_EVALUATION, _DISCARDED)
    return facts_of(entry) | {
        "side": entry.side if is_editable else None,
        "editable": is_editable,
        "step_s": summary.step_s,
        "max_steer_rad": summary.max_steer_rad,
        "policy_versions": summary.policy_versions,
        "namespace": summary.namespace,
        "simulated": summary.simulated,
    }
