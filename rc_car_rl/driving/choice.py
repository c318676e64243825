"""The owner's choice between learning and just driving, which a run keeps as ``sampler.policy``."""

import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from rc_car_rl.core.config.load import given_values
from rc_car_rl.core.config.sections import BEST, Config
from rc_car_rl.core.errors import PolicyError, RcCarError
from rc_car_rl.core.files import expanded
from rc_car_rl.driving import policy_advice
from rc_car_rl.driving.best import best_of, bound_m, policy_named
from rc_car_rl.driving.open_policy import PolicyFile
from rc_car_rl.policy.array_file import read_bytes
from rc_car_rl.policy.file_info import read_policy
from rc_car_rl.policy.start import START_FILE, is_start
from rc_car_rl.run.decisions import Withdrawals
from rc_car_rl.run.directory import RunDir
from rc_car_rl.run.policies import id_of, keep_policy, keep_unless_own, kept_in

log = logging.getLogger(__name__)

LEARN = "learn"  # as a launch's policy, the way back


def named_choice(policy: str, overrides: Iterable[str]) -> str:
    """Return a launch's ``policy``, or ``learn`` where it overrides ``sampler.policy`` with null.

    A null in a config file names nothing, or each launch with that file would explore again.
    """
    changed = given_values(None, overrides).get("sampler") or {}
    return policy or (LEARN if changed.get("policy", "") is None else "")


def with_choice(run: RunDir, config: Config, named: str = "") -> Config:
    """Return ``config`` with the choice that is ``named``, or else its own, or else the run's.

    A file is copied into the run, and the config then names the copy. One that can't be read stays
    as it was given, so that the car stands and says why.
    """
    policy = named or config.sampler.policy or run.own_config(config).sampler.policy
    if policy == LEARN:
        policy = None
    elif policy and policy != BEST:
        source = START_FILE if is_start(Path(policy)) else expanded(policy).absolute()
        policy = str(source)
        with suppress(RcCarError):
            policy = str(keep_policy(run, _bytes_of(run, source, config)).absolute())
        if policy != str(source):
            log.info("%s is kept as %s", source, policy)
    sampler = config.sampler.model_copy(update={"policy": policy})
    return config.model_copy(update={"sampler": sampler})


def take_chosen(
    run: RunDir, config: Config, take: Callable[[bytes, str], None], *, only_real: bool
) -> str:
    """Give ``take`` the chosen policy and the reason, or return why the car must stand."""
    assert config.sampler.policy
    try:
        if config.sampler.policy == BEST:
            file, record = best_of(run, config, only_real=only_real)
            data = read_bytes(file)
            why = (
                f"it has the best record on this car, of at least {bound_m(record):.0f} m between "
                f"mishaps, with {record.mishaps} in {record.net_m:.0f} m"
            )
        else:
            data, why = _bytes_of(run, Path(config.sampler.policy), config), "it is sampler.policy"
        version = read_policy(data)[0].version
        if Withdrawals(run.decisions, run.fleet_decisions).has(data, version):
            raise PolicyError(f"policy {version} is withdrawn, as a line of decisions.jsonl says")
        take(data, why)
    except RcCarError as error:
        return policy_advice.for_a_chosen(error)
    log.info("policy %d drives: %s", version, why)
    return ""


def ids_of(run: RunDir, policy: object) -> dict[int, str]:
    """Keep an opened policy that is a file in the run, and return its id by its version."""
    if not isinstance(policy, PolicyFile):
        return {}
    keep_unless_own(run, policy.data, version := policy.info().version)
    return {version: id_of(policy.data)}


def log_choice(config: Config) -> None:
    if policy := config.sampler.policy:
        log.info("just driving (%s). To learn again, launch with policy:=%s", policy, LEARN)
    else:
        log.info("learning, so the car explores. To just drive, launch with policy:=%s", BEST)


def _bytes_of(run: RunDir, source: Path, config: Config) -> bytes:
    # The config has the copy's whole path, and the run may have moved since.
    moved = kept_in(run) / source.name
    file = moved if moved.is_file() else policy_named(source, config)
    try:
        read_policy(data := read_bytes(file))
    except PolicyError as error:
        raise PolicyError(f"{file}: {error}") from None
    return data
