"""`eval --car`: drives one policy, and keeps every bag."""

from typing import Any

from rc_car_rl.cli.console import console
from rc_car_rl.cli.driving import car_if
from rc_car_rl.cli.supervisor import Keyboard
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.core.signals import stop_on_signal
from rc_car_rl.driving.measures import Evaluation, ScoredDrive
from rc_car_rl.driving.open_policy import driver_of
from rc_car_rl.driving.sampler import sampler_in
from rc_car_rl.env.car_env import CarEnv
from rc_car_rl.run.directory import RunDir
from rc_car_rl.toolkit.car_eval import Unattended, attempts
from rc_car_rl.toolkit.evaluate import scored_steps


def evaluate_on_car(
    run: RunDir, policy: Any, config: Config, episodes: int, *, supervised: bool
) -> tuple[Evaluation, dict[str, Any]]:
    """Return the scores and some facts. A bag that the supervisor discards is moved aside."""
    drives: list[ScoredDrive] = []
    discarded = unscored = 0
    waits = supervised or config.reset.wait_for_operator
    reset = config.reset.model_copy(update={"wait_for_operator": waits})
    changes: dict[str, Any] = {"reset": reset}
    # At a short step, the usual limit would end a rollout early. A user's own limit holds.
    if config.max_rollout_steps == Config().max_rollout_steps:
        changes["max_rollout_steps"] = scored_steps(config)
    with stop_on_signal() as stop, car_if(True, policy, config, stop) as car:
        assert car
        supervisor = Keyboard(config.step_s, stop, car.questions) if supervised else Unattended()
        car.operator_says_go = supervisor.says_go
        env = CarEnv(car, config.model_copy(update=changes))
        driver = driver_of(policy, env)
        console.print(f"The bags go to {run.drives['eval']}")
        with sampler_in(run, env, config, trains=False, policy=policy) as sampler:
            for attempt in attempts(sampler, driver, supervisor, config, stop.is_set):
                if attempt.drive:
                    drives.append(attempt.drive)
                elif attempt.discarded and attempt.bag:
                    run.discard(attempt.bag)
                    discarded += 1
                else:
                    unscored += 1
                if len(drives) == episodes:
                    break
    if not drives:
        raise RcCarError("no rollout was scored")
    if len(drives) < episodes:
        console.print(f"Stopped early, after {len(drives)} of {episodes} rollouts.")
    facts = {"run": str(run.path), "discarded": discarded, "unscored": unscored}
    return Evaluation.of(drives, config), facts | {"simulated": sampler.simulated}
