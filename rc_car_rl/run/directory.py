"""The run directory: where everything of one run lives."""

import fcntl
import json
import logging
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from operator import attrgetter
from pathlib import Path

from safetensors import SafetensorError, safe_open

from rc_car_rl.bags.format import Kind, Summary
from rc_car_rl.bags.freed import has_summary, is_freed, read_freed, summary_of
from rc_car_rl.bags.recover import recover
from rc_car_rl.bags.steps import open_own_bag
from rc_car_rl.core.config.load import changes, dump_config, load_config
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.config.yaml_file import is_blank
from rc_car_rl.core.errors import BagError, ConfigError, DamagedBag, RcCarError
from rc_car_rl.core.files import expanded, keep_numbered_copy, try_lock, write_whole
from rc_car_rl.run.config_changes import refuse_fixed_changes, with_driving_of
from rc_car_rl.run.decisions import Withdrawals
from rc_car_rl.run.quarantine import put_in_quarantine

log = logging.getLogger(__name__)

POLICY_KIND = "rc_car_rl.policy"


class RunDir:
    """The layout of a run on disk, with its config, its policy files and its locks.

    It says where things lie. ``Catalog`` says which episodes its bags come to.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = expanded(path)
        self.config_file = self.path / "config.yaml"
        self.bags = self.path / "bags"
        self.imports = self.path / "imports"
        # The uploader fills the first, and the trainer moves each bag that is whole to the second.
        self.incoming = self.path / "incoming"
        self.uploads = self.path / "uploads"
        self.last_upload = self.path / "upload.json"
        self.learns_from = self.imports, self.uploads, self.bags
        self.quarantine = self.path / "quarantine"
        self.discarded = self.path / "discarded"
        self.drives: dict[Kind, Path] = {"train": self.bags, "eval": self.path / "eval_bags"}
        self.policies = self.path / "policies"
        self.held_back = self.policies / "held_back"
        self.decisions = self.path / "decisions.jsonl"
        self.checkpoint = self.path / "checkpoints" / "trainer.safetensors"
        self.sampler_policy = self.path / "checkpoints" / "sampler-policy.safetensors"
        # The uploader copies these from the trainer's run.
        self.fleet_policy = self.path / "fleet" / "policy.safetensors"
        self.fleet_decisions = self.path / "fleet" / "decisions.jsonl"
        # The fetched policy moves here when the run's own trainer promotes one.
        self.outdated_fleet_policy = self.path / "fleet" / "outdated.safetensors"
        self.metrics = self.path / "metrics"
        self.scores = self.path / "scores"
        self.cache = self.path / "cache"
        self.edits = self.path / "edits.jsonl"
        self.segmenter = self.path / "segmenter.safetensors"
        self.staging = self.path / ".staging"

    @property
    def has_bags(self) -> bool:
        return any(any(folder.glob("[!.]*")) for folder in (*self.learns_from, self.incoming))

    @property
    def has_config(self) -> bool:
        return self.config_file.exists() and not is_blank(self.config_file)

    @property
    def is_run(self) -> bool:
        return self.config_file.is_file() and self.has_bags

    @property
    def is_simulated(self) -> bool:
        """Say whether it has drives to learn from, and no real car made any of them."""
        kinds = (summary.simulated for summary in _summaries(*self.learns_from, self.incoming))
        return next(kinds, False) and all(kinds)

    def checked(self) -> "RunDir":
        if not self.has_bags:
            raise RcCarError(
                f"{self.path} is not a run with bags; try `rc-car-rl ingest BAGS --out RUN`"
            )
        return self

    def policy_file(self, version: int) -> Path:
        return self.policies / f"v{version:06d}.safetensors"

    def newest_version(self) -> int:
        """Return the highest version that was ever promoted, or 0 where there is none."""
        return max(versions_in(self.policies), default=0)

    def promoted_policy(self) -> Path | None:
        return next(self.promoted_policies(), None)

    def promoted_policies(self) -> Iterator[Path]:
        """Yield the promoted policies that the sampler has not withdrawn, newest first."""
        withdrawn = Withdrawals(self.decisions)
        for version in sorted(versions_in(self.policies), reverse=True):
            file = self.policy_file(version)
            if not (withdrawn and withdrawn.has(file.read_bytes(), version)):
                yield file

    def load_config(self, file: str | Path | None, overrides: Iterable[str]) -> Config:
        """Load the given file, or else the run's own, or else the defaults, with the overrides."""
        return self.in_own_colours(load_config(file or first_config(self.path), overrides))

    def in_own_colours(self, config: Config) -> Config:
        """Return the config in grey if the run is grey, unless the config says which it wants."""
        if "colour" in config.observation.model_fields_set or not self._is_grey():
            return config
        grey = config.observation.model_copy(update={"colour": False})
        return config.model_copy(update={"observation": grey})

    def _is_grey(self) -> bool:
        """Go by the run's config. One that was written by hand may leave it to the model."""
        with suppress(ConfigError):  # Another config may be about to replace a broken one.
            own = load_config(self.config_file).observation
            if "colour" in own.model_fields_set:
                return not own.colour
        # Whatever loads a policy says what is wrong with it.
        with (
            suppress(OSError, SafetensorError, ValueError, KeyError, TypeError),
            safe_open(self.policy_file(self.newest_version()), "numpy") as policy,
        ):
            return not json.loads(policy.metadata()[POLICY_KIND])["observation"]["colour"]
        return False

    def own_config(self, otherwise: Config) -> Config:
        """Return the run's own config, or ``otherwise`` where its file is absent or empty."""
        return self.load_config(None, []) if self.has_config else otherwise

    def config_for_reading(self, file: str | Path | None, overrides: Iterable[str]) -> Config:
        """Load a config as ``load_config`` does, but keep the run's own step and split."""
        config = self.load_config(file, overrides)
        own = self.own_config(config)
        trainer = config.trainer.model_copy(update={"holdout_share": own.trainer.holdout_share})
        return config.model_copy(update={"step_s": own.step_s, "trainer": trainer})

    def adopt(self, config: Config, *, drives: bool) -> None:
        """Make this the run's config. The one that it replaces is kept as ``config.N.yaml``.

        A car starts with the run's limits by default, so only a caller that ``drives`` may change
        those.
        """
        # With such a config, the sampler would refuse every policy and stand still for ever.
        if problem := config.problem_with(config.planner, config.model):
            raise ConfigError(problem)
        text = dump_config(config)  # This refuses one that would not load, before any write.
        self._create()
        with (self.path / ".config.lock").open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if self.has_config:
                previous = self.load_config(None, [])
                if not drives:
                    config = with_driving_of(previous, config, self.config_file)
                if previous == config:
                    return
                has_bags, has_model = bool(bags_in(*self.learns_from)), self.checkpoint.exists()
                refuse_fixed_changes(previous, config, self.path, has_bags, has_model)
                log.info("changing the run's config: %s", changes(previous, config))
                text = dump_config(config)
            if self.config_file.exists() and self.config_file.stat().st_size:
                keep_numbered_copy(self.config_file)
            write_whole(self.config_file, text)

    @contextmanager
    def held_by(self, role: str) -> Iterator[None]:
        """Lock the run for a role, so that it has one sampler or one trainer at a time."""
        self._create()
        lock = self.path / f".{role}.lock"
        with lock.open("ab") as file:
            if not try_lock(file):
                raise RcCarError(
                    f"another {role} is running in {self.path}, as process {lock.read_text()}"
                )
            with suppress(OSError):  # a full disk must not stop what needs no room
                lock.write_text(str(os.getpid()))
            yield

    def has_had(self, role: str) -> bool:
        return (self.path / f".{role}.lock").exists()

    def driven(self) -> list[Summary]:
        """Return the finished rollouts of this run's sampler, oldest first, even the freed ones."""
        return sorted(_summaries(*self.drives.values()), key=attrgetter("steps_before", "id"))

    def steps_so_far(self) -> int:
        """Return the steps driven, from the newest finished bag alone, so that it is quick."""
        for bag in filter(has_summary, reversed(bags_in(self.bags))):
            with suppress(BagError):
                summary = summary_of(bag)
                return summary.steps_before + summary.steps
        return 0

    def refuse_real_drives(self) -> None:
        held = _summaries(*self.learns_from, self.drives["eval"], self.incoming)
        if not all(summary.simulated for summary in held):
            raise RcCarError(f"{self.path} holds a real car's drives; simulate in another folder")

    def refuse_simulators_drives(self) -> None:
        """Refuse a simulator's run, since its limits may be ones that no car is known to bear."""
        for bag in islice(filter(has_summary, bags_in(self.bags)), 1):
            with suppress(BagError):
                if read_freed(bag).has_origin if is_freed(bag) else open_own_bag(bag).start.origin:
                    raise RcCarError(
                        f"{self.path} holds the simulator's drives; give the car another folder"
                    )

    def recover_bags(self) -> None:
        """Finish the bags that a killed sampler left open."""
        for bag in bags_in(*self.drives.values()):
            if not has_summary(bag):
                try:
                    log.info("recovered %d steps of %s", recover(bag).steps, bag)
                except DamagedBag as error:
                    put_in_quarantine(bag, error, self.quarantine)
                except BagError as error:
                    log.warning("leaving %s as it is: %s", bag, error)

    def discard(self, bag: Path) -> Path:
        """Move a bag to where nothing reads it and it is not lost, and return its new path."""
        self.discarded.mkdir(exist_ok=True)
        return bag.rename(self.discarded / bag.name)

    def _create(self) -> None:
        if self.path.is_file():
            raise RcCarError(f"{self.path} is a file, and a run is a folder")
        self.path.mkdir(parents=True, exist_ok=True)


def first_config(*runs: str | Path | None) -> Path | None:
    """Return the config file of the first that is a run, whose limits its car is known to bear.

    An empty one is refused, since the defaults may be faster than those that failed to save.
    """
    files = (RunDir(folder).config_file for folder in runs if folder)
    file = next((file for file in files if file.is_file()), None)
    if file and is_blank(file):
        raise ConfigError(
            f"{file}: the file is empty. Give a config with --config, or delete the file to use "
            "the defaults"
        )
    return file


def bags_in(*folders: Path) -> list[Path]:
    """Return the bags in these folders. Hidden ones are left out, being unfinished copies."""
    return [bag for folder in folders for bag in sorted(folder.glob("[!.]*")) if bag.is_dir()]


def versions_in(folder: Path) -> list[int]:
    return [version for file in folder.glob("*.safetensors") if (version := version_of(file))]


def version_of(file: Path) -> int:
    """Return the version in a policy's file name, or 0 for any other name."""
    name = re.fullmatch(r"v(\d{6,})\.safetensors", file.name)
    return int(name[1]) if name else 0


def _summaries(*folders: Path) -> Iterator[Summary]:
    for bag in filter(has_summary, bags_in(*folders)):
        try:
            yield summary_of(bag)
        except BagError as error:
            log.warning("not counting %s: %s", bag, error)
