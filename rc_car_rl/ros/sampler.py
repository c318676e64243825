"""The sampler node: drives the car, records bags, and takes new policies as they come."""

import gc
import logging
import math
import re
import time
from contextlib import ExitStack, closing, suppress
from functools import partial

from rc_car_rl.core.car import SECOND_NS
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import BagError, Interruption, PersonIsDriving, PolicyError
from rc_car_rl.driving.policy_switch import PolicyIntake
from rc_car_rl.driving.rollout import Rollout
from rc_car_rl.driving.sampler import Sampler
from rc_car_rl.driving.sampling import resume_sampler
from rc_car_rl.env.car_env import CarEnv
from rc_car_rl.env.person_env import PersonEnv
from rc_car_rl.model.trained import plan_on_one_core
from rc_car_rl.ros.link import Link
from rc_car_rl.ros.node import Setup
from rc_car_rl.ros.plan_view import PlanView
from rc_car_rl.ros.policy_watch import watching_policies
from rc_car_rl.ros.ros_car import RosCar
from rc_car_rl.ros.task_parameters import TaskParameters

log = logging.getLogger(__name__)

# Nobody looks after a mock that is meant to end, so what its trainer hasn't mended by then ends it.
_MOCK_STANDS_S = 120.0


def work(setup: Setup) -> None:
    link, config, run = setup.link, setup.config, setup.run
    plan_on_one_core()
    patience_s = _MOCK_STANDS_S if setup.guard and config.minutes else math.inf
    with run.held_by("sampler"), ExitStack() as stack:
        run.adopt(config, drives=True)
        car = RosCar(config, use_sim_time=setup.parameters["use_sim_time"], _link=link)
        stack.callback(car.close)
        env = CarEnv(car, config)
        # Not seeded: two cars that share a config must not share bag ids.
        sampler = resume_sampler(run, env, None, simulated=bool(setup.guard))
        sampler.person, car.hands_over = PersonEnv(car, config), True
        intake = PolicyIntake(run, config, sampler.explorer, time.perf_counter)
        task = TaskParameters(setup, (env, sampler.person), intake)
        car.questions.facts = partial(_facts, sampler, task, config)
        link.chores.append(PlanView(link, car, config, intake).publish)
        link.chores += [link.check_hearing, partial(_notice_the_mock, sampler, car)]
        gc.freeze()  # a full collection over torch's modules would take a tenth of a second
        with watching_policies(link, run, intake, sampler.explorer), closing(sampler.recorder), env:
            _drive(sampler, intake, car, link, patience_s)
    if sampler.finished:
        log.info("the run holds its %g minutes; set minutes higher to drive on", config.minutes)
    log.info("stopped after %d steps", sampler.steps)


def _drive(
    sampler: Sampler, intake: PolicyIntake, car: RosCar, link: Link, patience_s: float
) -> None:
    said = ""
    while not (sampler.finished or link.stop.is_set() or link.is_deaf):
        try:
            rollout = _next_rollout(sampler, car, patience_s)
            intake.review(rollout.episode)
            trouble = "" if len(rollout) or sampler.explorer.why_stand else rollout.reason
        except Interruption as interruption:
            trouble = str(interruption)
        except BagError as error:
            car.note = str(error)
            raise
        if trouble and not (link.stop.is_set() or link.is_deaf):
            if trouble != said:
                log.warning("%s; trying again", trouble)
            again_ns = car.now_ns() + SECOND_NS
            with suppress(Interruption, PersonIsDriving):
                while car.now_ns() < again_ns:
                    car.status()  # or the gate would go on counting a fault that is over
                    car.stand()
        said = trouble


def _next_rollout(sampler: Sampler, car: RosCar, patience_s: float) -> Rollout:
    """Stand still for as long as the run lacks a policy. A person may drive meanwhile."""
    said, give_up_s = "", time.monotonic() + patience_s
    try:
        while why := sampler.explorer.why_stand:
            if time.monotonic() > give_up_s:
                raise PolicyError(why)
            if (kind := re.sub(r"[\d.]+", "", why)) != said:  # a timing differs with each try
                log.warning("standing still: %s", why)
                said = kind
            car.stand(why)
            car.status()
    except PersonIsDriving:
        return sampler.follow_person()
    if said:
        log.info("a policy fits, so the car may drive again")
        car.note = ""
    return sampler.drive()


def _facts(sampler: Sampler, task: TaskParameters, config: Config) -> dict[str, float]:
    settings = "goal.speed_mps", "goal.heading_rad", "planner.heading_cost"
    explorer, limits = sampler.explorer, config.action
    # The explorer names a policy only once it has acted, and the car may be waiting to start.
    is_due = config.sampler.policy or sampler.steps >= config.sampler.random_steps
    version = ((is_due and explorer.policy) or explorer).version
    return {
        "policy_version": 0 if explorer.why_stand else version,
        **{name: task[name] for name in settings},
        "action.min_speed_mps": limits.min_speed_mps,
        "action.max_speed_mps": limits.max_speed_mps,
    }


def _notice_the_mock(sampler: Sampler, car: RosCar) -> None:
    """A rehearsal, with a car's launch file against the mock, is no real drive."""
    sampler.simulated |= car.is_simulated
