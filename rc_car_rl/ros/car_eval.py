"""`eval --car`: takes the sampler's place, and drives one policy."""

import threading
import time
from contextlib import closing

from rc_car_rl.car import topics
from rc_car_rl.core.config import Config
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.env.car_env import CarEnv
from rc_car_rl.policy.driver import Driver
from rc_car_rl.rollouts.trial import Attempt, Supervisor, attempts
from rc_car_rl.ros.link import DISCOVERY_S, Link
from rc_car_rl.ros.ros_car import RosCar
from rc_car_rl.training.run_dir import RunDir
from rc_car_rl.training.sampling import resume_sampler


def evaluate_on_car(
    run: RunDir,
    config: Config,
    driver: Driver,
    episodes: int,
    supervisor: Supervisor,
    stop: threading.Event,
) -> list[Attempt]:
    """Every bag is kept: one that the supervisor discards moves to the run's ``discarded``."""
    done: list[Attempt] = []
    with closing(Link("sampler", stop=stop)) as link:
        link.speak(config.car)
        _refuse_another_driver(link)
        simulated = bool(link.publishers_of(topics.MOCK_POSE))
        if simulated:
            run.refuse_real_drives()
        with run.held_by("sampler"):
            if not run.config_file.exists():
                run.adopt(config, drives=True)
            if supervisor.is_present:
                reset = config.reset.model_copy(update={"wait_for_operator": True})
                config = config.model_copy(update={"reset": reset})
            car = RosCar(config, _link=link)
            car.operator_says_go = supervisor.says_go
            with CarEnv(car, config) as env:
                sampler = resume_sampler(run, env, None, simulated=simulated)
                with closing(sampler.recorder):
                    for attempt in attempts(
                        sampler, driver, supervisor, config.step_s, stop.is_set
                    ):
                        if attempt.discarded and attempt.bag:
                            attempt = attempt._replace(bag=run.discard(attempt.bag))
                        done.append(attempt)
                        if sum(bool(attempt.drive) for attempt in done) == episodes:
                            break
    return done


def _refuse_another_driver(link: Link) -> None:
    end_s = time.monotonic() + DISCOVERY_S
    while time.monotonic() < end_s and not link.stop.is_set():
        if link.publishers_of(topics.GATE_REQUEST):
            raise RcCarError(
                f"another node drives this car, on {link.name_of(topics.GATE_REQUEST)}. Stop the "
                "sampler, and start the gate alone: car.launch.xml sampler:=false"
            )
        link.wait([], 1)
