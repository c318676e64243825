"""One Gymnasium environment for every car."""

import math
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from rc_car_rl.car.detect import DRIVING_MPS
from rc_car_rl.car.latch import LONGEST_FAULT_S
from rc_car_rl.core.car import SECOND_NS, STOP, Car, Command, StepReading, to_ns
from rc_car_rl.core.config.sections import Config, GoalConfig
from rc_car_rl.core.config.yaml_file import validate
from rc_car_rl.core.episode import ALSO_CRASHED
from rc_car_rl.core.errors import Interruption, PersonIsDriving
from rc_car_rl.core.observation import SPEED, Observation, observation_of
from rc_car_rl.env.reset import Resetter
from rc_car_rl.env.spaces import action_space, observation_space

Info = dict[str, Any]

NO_WAY_OUT = "the car sees no way out"
_STOOD_M = 0.05


class CarEnv(gymnasium.Env[Observation, NDArray[np.float32]]):
    """Steps a car at a fixed rate, and backs it up on the reset after a crash.

    Only a collision terminates. A timeout, takeover, fault or shutdown truncates, and
    ``info["end"]`` says which. The last three leave the step without an observation of its own,
    so it repeats the previous one and ``info["observed"]`` is False.

    Set ``next_speed_mps`` to drive one step more slowly than the action says, or in reverse. A car
    that is held still in that way soon calls a person, unless ``stands_for_ever``.
    """

    next_speed_mps: float | None = None
    stands_for_ever = False

    def __init__(self, car: Car, config: Config) -> None:
        self.car = car
        self.config = config
        self.action_space = action_space(config.action)
        self.observation_space = observation_space(config)
        self.reading: StepReading
        self._resetter = Resetter(car, config)
        self._step_ns = to_ns(config.step_s)
        self._running = self._closed = False
        self._held_steps = 0  # in a row, also across a reset in which the car only stood
        self.set_goal(config.goal)

    @property
    def state(self) -> NDArray[np.float64] | None:
        """Return the simulator's state, or None for a car on ROS."""
        return self.car.state

    @property
    def moved_m(self) -> float | None:
        """Return how far forward the last reset moved the car, or None if a person may have."""
        return self._resetter.moved_m

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[Observation, Info]:
        """Bring the car to a fresh start, backing it up if it has crashed.

        A seed also places a simulated car afresh, and ``options["state"]`` puts it in that state.
        ``options["goal"]`` changes the goal.
        """
        super().reset(seed=seed)
        self._running = False
        if options and "goal" in options:
            self.set_goal(validate(GoalConfig, options["goal"], "goal"))
        if seed is not None and self.state is not None:  # a car on ROS is still where it crashed
            self.car.restart(self.np_random)
            self._resetter.forget()
        try:
            if options and "state" in options:
                self.reading = self._resetter.put(options["state"])
            else:
                self.reading = self._resetter.reset(self.np_random)
        except BaseException as error:
            self.car.drive(STOP)
            if isinstance(error, PersonIsDriving):
                self._resetter.note_person()
            raise
        rescues, self._resetter.rescues = self._resetter.rescues, 0
        self._due_ns = self.car.now_ns()
        self._steps = 0
        if self.moved_m is None or abs(self.moved_m) > _STOOD_M:
            self._held_steps = 0
        self.next_speed_mps = None
        self._running = True
        return self.observation(), {"rescues": rescues}

    def step(self, action: NDArray[np.float32]) -> tuple[Observation, float, bool, bool, Info]:
        if not self._running:
            raise gymnasium.error.ResetNeeded("call reset() first: no rollout is under way")
        is_held = self.next_speed_mps is not None and self.next_speed_mps <= 0
        is_held &= abs(self.reading.state[SPEED]) < DRIVING_MPS
        self._held_steps = self._held_steps + 1 if is_held else 0
        command, asked = self._command(action)
        self.car.drive(command)
        now_ns = self.car.now_ns()
        info: Info = {"asked": asked, "latency_s": (now_ns - self.reading.frame_ns) / SECOND_NS}
        # Steps stay on one grid of times, but an action that comes very late gets a whole step.
        late = now_ns - self._due_ns > self._step_ns // 2
        self._due_ns = (now_ns if late else self._due_ns) + self._step_ns
        try:
            self.reading = reading = self.car.sense(self._due_ns)
        except Interruption as interruption:
            self.stop()
            self._resetter.note_step(self._steps + 1, interruption.collision, command, None)
            reason = (
                f"{interruption}{ALSO_CRASHED}" if interruption.collision else str(interruption)
            )
            info.update(observed=False, end=interruption.end, reason=reason)
            return self.observation(), 0.0, False, True, info
        self._steps += 1
        collision = reading.collision
        timeout = not collision and self._steps >= self.config.max_rollout_steps
        self._resetter.note_step(self._steps, collision, command, float(reading.state[SPEED]))
        info.update(observed=True, applied=reading.applied)
        if collision or timeout:
            self.stop()
            info["end"] = "collision" if collision else "timeout"
        held_s = self._held_steps * self.config.step_s
        if held_s >= LONGEST_FAULT_S and not (collision or self.stands_for_ever):
            # Someone may walk up to a car that has stood this long, so it must not drive off.
            self.stop()
            self._resetter.note_stuck()
            info.update(end="fault", reason=NO_WAY_OUT)
        reward = self.config.reward.of(float(reading.state[SPEED]), collision)
        return self.observation(), reward, collision, "end" in info and not collision, info

    def set_goal(self, goal: GoalConfig) -> None:
        """Change the goal from the next observation on."""
        self._goal = np.array((goal.speed_mps, goal.heading_rad), np.float32)

    def stop(self) -> None:
        """Stop the car and end the rollout."""
        self._running = False
        self.car.drive(STOP)

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self.stop()
            self.car.close()

    def _command(self, action: NDArray[np.float32]) -> tuple[Command, NDArray[np.float32]]:
        """Return the action within its limits, and [steer_rad, speed_mps] as it was asked for."""
        limits = self.config.action
        values = np.asarray(action, np.float32).ravel().tolist()
        if (len(values),) != self.action_space.shape or not math.isfinite(sum(values)):
            self.stop()
            raise ValueError(f"the action {action!r} is not finite numbers in {self.action_space}")
        steer, speed = (values[0], limits.max_speed_mps) if limits.fixed_speed else values
        command = Command(
            min(max(steer, -limits.max_steer_rad), limits.max_steer_rad),
            min(max(speed, limits.min_speed_mps), limits.max_speed_mps),
        )
        slower_mps, self.next_speed_mps = self.next_speed_mps, None
        # A bag keeps float32, so a speed that it can't tell from the action's changes nothing.
        if slower_mps is not None and np.float32(slower_mps) < np.float32(command.speed_mps):
            most_back_mps = self.config.gate.max_reverse_mps if self.config.reset.backup_s else 0.0
            speed = float(np.float32(max(slower_mps, -most_back_mps))) or 0.0
            command = command._replace(speed_mps=speed)
        return command, np.array((steer, speed), np.float32)

    def observation(self) -> Observation:
        """Return copies, so that a caller who edits them can't change what is recorded."""
        inputs = self.reading.inputs | {"goal": self._goal}
        return observation_of({name: values.copy() for name, values in inputs.items()})
