"""The sampler node: drives the car, records bags, and takes new policies as they come."""

import gc
import logging
import math
import re
import shlex
import threading
import time
from contextlib import ExitStack, closing, suppress
from functools import partial

from rc_car_rl.core.car import SECOND_NS
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import BagError, Interruption, PersonIsDriving, PolicyError
from rc_car_rl.core.view import View
from rc_car_rl.driving.choice import log_choice, named_choice, with_choice
from rc_car_rl.driving.cores import plan_on_one_core
from rc_car_rl.driving.deployed import DeployedSampler
from rc_car_rl.driving.policy_switch import PolicySwitch
from rc_car_rl.driving.rollout import Rollout, keep_driving
from rc_car_rl.driving.sampler import Sampler, resume_sampler
from rc_car_rl.env.car_env import CarEnv
from rc_car_rl.env.person_env import PersonEnv
from rc_car_rl.policy.explore import is_due
from rc_car_rl.policy.planning_driver import PlanningDriver
from rc_car_rl.ros.link import Link
from rc_car_rl.ros.node import NodeSetup
from rc_car_rl.ros.plan_view import PlanView
from rc_car_rl.ros.policy_watch import watching_policies
from rc_car_rl.ros.ros_car import RosCar
from rc_car_rl.ros.task_parameters import TaskParameters

log = logging.getLogger(__name__)

# Nobody looks after a mock that is meant to end, so what its trainer hasn't mended by then ends it.
_MOCK_STANDS_S = 120.0


def work(setup: NodeSetup) -> None:
    link, config, run = setup.link, setup.config, setup.run
    config.observation.require_sensors(config.car.profile)  # before the run keeps this config
    plan_on_one_core()
    patience_s = _MOCK_STANDS_S if setup.guard and config.minutes else math.inf
    with run.held_by("sampler"), ExitStack() as stack:
        named = named_choice(setup.parameters["policy"], shlex.split(setup.parameters["set"]))
        config = with_choice(run, config, named)
        run.adopt(config, drives=True)
        log_choice(config)
        car = RosCar(config, use_sim_time=setup.parameters["use_sim_time"], _link=link)
        stack.callback(car.close)
        env = CarEnv(car, config)
        person = PersonEnv(car, config)
        is_mock = threading.Event()
        if setup.guard or car.is_simulated:
            is_mock.set()
        run.recover_bags()  # so that the record has them
        policies = PolicySwitch(
            run, config, time.perf_counter, lambda: not is_mock.is_set(), car.lens
        )
        make = partial(DeployedSampler, run) if config.sampler.policy else Sampler
        # It has no seed, since two cars that share a config must not share bag ids.
        sampler = resume_sampler(
            run, env, None, simulated=is_mock.is_set(), policies=policies, person=person, make=make
        )
        car.hands_over, sampler.keeps_frames = True, False
        task = TaskParameters(setup, (env, person), policies)
        car.questions.facts = partial(_facts, sampler, policies, task, config)
        view = partial(_view_of, policies)
        link.chores.append(PlanView(link, car, config, sampler, view, car.questions.asked).publish)
        link.chores += [link.check_hearing, partial(_notice_the_mock, sampler, car, is_mock)]
        gc.freeze()  # a full collection over all that the imports made would hold up a step
        with watching_policies(link, run, policies), closing(sampler.recorder), env:
            _drive(sampler, policies, car, link, patience_s)
    if sampler.finished:
        log.info("the run has had its %g minutes; set minutes higher to drive on", config.minutes)
    log.info("stopped after %d steps", sampler.steps)


def _drive(
    sampler: Sampler, policies: PolicySwitch, car: RosCar, link: Link, patience_s: float
) -> None:
    def is_over() -> bool:
        return sampler.finished or link.stop.is_set() or link.is_deaf

    def is_fault(rollout: Rollout) -> bool:
        return bool(rollout.reason) and not (len(rollout) or policies.why_stand)

    drive = partial(_next_rollout, sampler, policies, car, patience_s)
    last_reason = ""
    try:
        for rollout, faults in keep_driving(drive, is_over, is_fault):
            if len(rollout):
                policies.review(rollout.episode, rollout.intents)
            if faults and not is_over():
                if faults == 1 or rollout.reason != last_reason:
                    log.warning("%s; trying again", rollout.reason)
                _stand_for_a_second(car)
            last_reason = rollout.reason
    except BagError as error:
        car.note = str(error)
        raise


def _stand_for_a_second(car: RosCar) -> None:
    until_ns = car.now_ns() + SECOND_NS
    with suppress(Interruption):
        while car.now_ns() < until_ns:
            car.status()  # Without this, the gate would go on counting a fault that is over.
            car.stand()


def _next_rollout(
    sampler: Sampler, policies: PolicySwitch, car: RosCar, patience_s: float
) -> Rollout:
    """Stand still for as long as the run lacks a policy. A person may drive meanwhile."""
    said = ""
    give_up_s = time.monotonic() + patience_s
    try:
        while why := policies.why_stand:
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


def _facts(
    sampler: Sampler, policies: PolicySwitch, task: TaskParameters, config: Config
) -> dict[str, float]:
    settings = "goal.speed_mps", "goal.heading_rad", "planner.heading_cost"
    limits = config.action
    # A decision names the policy only once it has acted, and the car may be waiting to start.
    driver = policies.driver
    newest = driver if driver and is_due(driver, sampler.steps, config) else sampler.last_decision
    return {
        "policy_version": newest.version if newest and not policies.why_stand else 0,
        **{name: task[name] for name in settings},
        "action.min_speed_mps": limits.min_speed_mps,
        "action.max_speed_mps": limits.max_speed_mps,
    }


def _view_of(policies: PolicySwitch) -> View | None:
    driver = policies.driver
    return driver.view if isinstance(driver, PlanningDriver) else None


def _notice_the_mock(sampler: Sampler, car: RosCar, is_mock: threading.Event) -> None:
    """Mark the bags as simulated once a car's launch file turns out to be driving the mock."""
    if car.is_simulated:
        sampler.simulated = True
        is_mock.set()
