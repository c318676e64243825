"""The sampler node: drives the car, records bags, and takes new policies as they come."""

import gc
import logging
import threading
import time
from contextlib import closing, suppress
from functools import partial

from rc_car_rl.car import topics
from rc_car_rl.car.messages import unpack
from rc_car_rl.core.car import SECOND_NS
from rc_car_rl.core.config import Config
from rc_car_rl.core.errors import BagError, Interruption
from rc_car_rl.env.car_env import CarEnv
from rc_car_rl.env.person_env import PersonEnv
from rc_car_rl.policy.trained import plan_on_one_core
from rc_car_rl.rollouts.sampler import Sampler
from rc_car_rl.ros.link import LATCHED, Inbox, Link
from rc_car_rl.ros.node import Setup
from rc_car_rl.ros.plan_view import PlanView
from rc_car_rl.ros.ros_car import RosCar
from rc_car_rl.ros.task_parameters import TaskParameters
from rc_car_rl.training.intake import PolicyIntake
from rc_car_rl.training.sampling import resume_sampler

log = logging.getLogger(__name__)


def work(setup: Setup) -> None:
    link, config, run = setup.link, setup.config, setup.run
    plan_on_one_core()
    with run.held_by("sampler"):
        run.adopt(config, drives=True)
        car = RosCar(config, use_sim_time=setup.parameters["use_sim_time"], _link=link)
        env = CarEnv(car, config)
        # Not seeded: two cars that share a config must not share bag ids.
        sampler = resume_sampler(run, env, None, simulated=bool(setup.guard))
        sampler.person, car.hands_over = PersonEnv(car, config), True
        intake = PolicyIntake(run, config, sampler.explorer, time.perf_counter)
        task = TaskParameters(setup, (env, sampler.person), intake)
        car.questions.facts = partial(_facts, sampler, task, config)
        link.chores.append(PlanView(link, car, config, intake).publish)
        done = threading.Event()
        listener = threading.Thread(
            target=_listen, args=(link.inbox(topics.POLICY, LATCHED), intake, done)
        )
        link.chores += [link.check_hearing, partial(_notice_the_mock, sampler, car)]
        gc.freeze()  # a full collection over torch's modules would take a tenth of a second
        listener.start()
        try:
            with closing(sampler.recorder), env:
                _drive(sampler, intake, car, link)
        finally:
            done.set()
            listener.join()
    if sampler.finished:
        log.info("the run holds its %g minutes; set minutes higher to drive on", config.minutes)
    log.info("stopped after %d steps", sampler.steps)


def _drive(sampler: Sampler, intake: PolicyIntake, car: RosCar, link: Link) -> None:
    said = ""
    while not (sampler.finished or link.stop.is_set() or link.is_deaf):
        try:
            rollout = sampler.drive()
            intake.review(rollout.episode)
            trouble = "" if len(rollout.episode) else rollout.reason
        except Interruption as interruption:
            trouble = str(interruption)
        except BagError as error:
            car.note = str(error)
            raise
        if trouble and not (link.stop.is_set() or link.is_deaf):
            if trouble != said:
                log.warning("%s; trying again", trouble)
            with suppress(Interruption):
                car.sleep_until(car.now_ns() + SECOND_NS)
        said = trouble


def _facts(sampler: Sampler, task: TaskParameters, config: Config) -> dict[str, float]:
    settings = "goal.speed_mps", "goal.heading_rad", "planner.heading_cost"
    explorer, limits = sampler.explorer, config.action
    # The explorer names a policy only once it has acted, and the car may be waiting to start.
    is_due = config.sampler.policy or sampler.steps >= config.sampler.random_steps
    return {
        "policy_version": ((is_due and explorer.policy) or explorer).version,
        **{name: task[name] for name in settings},
        "action.min_speed_mps": limits.min_speed_mps,
        "action.max_speed_mps": limits.max_speed_mps,
    }


def _notice_the_mock(sampler: Sampler, car: RosCar) -> None:
    """A rehearsal, with a car's launch file against the mock, is no real drive."""
    sampler.simulated |= car.is_simulated


def _listen(inbox: Inbox, intake: PolicyIntake, stop: threading.Event) -> None:
    while not stop.wait(0.1):
        for data, _ in inbox.take():
            intake.offer(unpack(topics.POLICY, data).data.tobytes())
