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
from rc_car_rl.ros.clocks import MockClock, SteadyClock, clock_for
from rc_car_rl.ros.link import NEWEST, NEWEST_SENSOR
from rc_car_rl.ros.node import Setup

log = logging.getLogger(__name__)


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
    due_ns = drained_ns = clock.now_ns()
    request_ns, pid_due_ns, was_moving = 0, 0, False
    try:
        while not link.stop.is_set():
            for data, system_ns in requests.take():
                request = unpack(topics.GATE_REQUEST, data)
                request_ns, due_ns = stamp_ns(request.header.stamp), 0
                if isinstance(clock, MockClock):
                    clock.catch_up(request_ns)
                # By its true arrival: a request that waited while this node was frozen is stale.
                gate.request(requested_command(request), _arrival_ns(clock, system_ns, drained_ns))
            for data, system_ns in speeds.take():
                gate.measure(
                    unpack(topics.SPEED, data).data, _arrival_ns(clock, system_ns, drained_ns)
                )
            now_ns = drained_ns = clock.now_ns()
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


def _arrival_ns(clock: SteadyClock | MockClock, system_ns: int, earliest_ns: int) -> int:
    return min(max(system_ns + clock.arrival_shift_ns(), earliest_ns), clock.now_ns())
