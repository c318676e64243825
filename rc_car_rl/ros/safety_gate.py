"""The gate node: the only writer of the car's command topics."""

import logging

from rc_car_rl.car import topics
from rc_car_rl.car.gate import PERIOD_S, Gate
from rc_car_rl.car.messages import (
    Float32,
    applied_message,
    message_class,
    requested_command,
    stamp_ns,
    unpack,
)
from rc_car_rl.core.car import SECOND_NS, to_ns
from rc_car_rl.ros.clocks import MockClock, clock_for
from rc_car_rl.ros.link import NEWEST, NEWEST_SENSOR
from rc_car_rl.ros.node import Setup

log = logging.getLogger(__name__)

_IGNORE_AFTER_THAW_S = 0.2


def work(setup: Setup) -> None:
    link, config = setup.link, setup.config
    gate = Gate(config)
    requests = link.inbox(topics.GATE_REQUEST, NEWEST)
    speeds = link.inbox(topics.SPEED, NEWEST_SENSOR)
    steer, motor, applied, pid_disable = (
        link.outbox(topic, NEWEST)
        for topic in (topics.CMD_STEER, topics.CMD_MOTOR, topics.GATE_APPLIED, topics.PID_DISABLE)
    )
    clock = clock_for(link, setup.parameters["use_sim_time"])
    # Against a fast mock the gate runs on each request, and otherwise only to stop the car.
    period_ns = to_ns(
        min(config.gate.timeout_s, config.car.stale_s) if clock.lockstep else PERIOD_S
    )
    due_ns = now_ns = clock.now_ns()
    request_ns = pid_due_ns = ignore_until_ns = 0
    was_moving = False
    link.chores.append(link.check_hearing)
    try:
        while not (link.stop.is_set() or link.is_deaf):
            waiting = [unpack(topics.GATE_REQUEST, data) for data, _ in requests.take()]
            if waiting:
                request_ns, due_ns = stamp_ns(waiting[-1].header.stamp), 0
                if isinstance(clock, MockClock):
                    clock.catch_up(request_ns)
            before_ns, now_ns = now_ns, clock.now_ns()
            if now_ns - before_ns > to_ns(config.gate.timeout_s):
                # This process was frozen, and what arrives next may have waited all that time.
                ignore_until_ns = now_ns + to_ns(_IGNORE_AFTER_THAW_S)
            if waiting and now_ns >= ignore_until_ns:
                gate.request(requested_command(waiting[-1]), now_ns)
            for data, _ in speeds.take():
                gate.measure(unpack(topics.SPEED, data).data, now_ns)
            if setup.guard and setup.guard.vet_listeners(motor):
                continue
            if now_ns >= due_ns:
                command, stop_reason = gate.output(now_ns)
                motor.send(Float32(command.motor))
                steer.send(Float32(command.steer_rad / config.car.max_steer_rad))
                applied.send(applied_message(request_ns, command, stop_reason))
                if stop_reason and was_moving:
                    log.warning("stopped the car: %s", stop_reason)
                was_moving, due_ns = command.motor != 0, now_ns + period_ns
            if now_ns >= pid_due_ns:  # the car's own speed loop would be a second writer
                pid_disable.send(message_class(topics.EMPTY)())
                pid_due_ns = now_ns + SECOND_NS
            clock.pause(due_ns, [requests])
    finally:
        for outbox in (motor, steer):
            outbox.send(Float32(0.0))
        motor.flush()
        clock.close()
