"""A dashboard in this process, with a car that the test plays."""

from contextlib import contextmanager

from browser import Client
from commands import printed
from drives import StandIn, quick_config
from foreign import tub_record, write_tub
from rc_car_rl.car import topics
from rc_car_rl.car.diagnostics import diagnostics
from rc_car_rl.car.gate import PERIOD_S
from rc_car_rl.car.messages import named
from rc_car_rl.car.switches import SPEED_CAP
from rc_car_rl.dashboard.controls import Controls
from rc_car_rl.dashboard.live import Live
from rc_car_rl.dashboard.server import serving
from rc_car_rl.driving.sampler import sampler_in
from rc_car_rl.env.car_env import CarEnv
from rc_car_rl.policy.driver import random_driver
from rig import FORWARD, Rig


class Stage:
    """The real gate and mock, whose time moves only when the test says so."""

    def __init__(self, *overrides, **keywords):
        self.rig, self.now_s = Rig("rccar", *overrides, **keywords), 100.0
        self.live = Live(self.rig.config, 0.15, lambda: self.now_s)
        self.controls = Controls(self.live, self._call)
        self.calls, self.lost = [], []  # each service in `lost` loses a call
        self.others = []  # the switches of other gates that hear the calls
        self.tell()

    def tell(self, command=FORWARD, note="", question="", lose=()):
        """Runs the gate once, and passes on what would be published, but for `lose`'s topics."""
        rig = self.rig
        rig.messages.clear()
        rig.run(command)
        said = {message.topic: message.body for message in rig.messages}
        status = diagnostics("/rccar", rig.gate, rig.outputs[-1], note, rig.now_ns)
        said = {topics.DIAGNOSTICS: status} | said
        said[topics.SAMPLER_STATUS] = named(0, {}, question)
        for topic, body in said.items():
            if topic not in lose:
                self.live.hear(topic, rig.codec.pack(topic, body))

    def pass_time(self, seconds, *arguments, **keywords):
        for _ in range(round(seconds / PERIOD_S)):
            self.now_s += PERIOD_S
            self.tell(*arguments, **keywords)

    def _call(self, call):
        self.calls.append(call.service)
        if call.service in self.lost:
            self.lost.remove(call.service)
            return
        for switches in (self.rig.switches, *self.others):
            if call.service == topics.GATE_SET:
                switches.cap_speed(call.parameters[SPEED_CAP])
            success = getattr(switches, call.service.removeprefix("gate/"), lambda: True)()
            self.tell()
            call.replies.append((success, "done" if success else "refused"))


def ingest_tub(run, folder, *lengths):
    """Add a tub that has an episode of each number of steps, with gaps between them."""
    records = []
    for gaps, steps in enumerate(lengths):
        for index in range(len(records), len(records) + 5 * steps + 1):
            records.append(tub_record(index, _timestamp_ms=10**12 + 50 * index + 5000 * gaps))
    printed("ingest", write_tub(folder, records), "--out", run.path)
    return run


def drive_a_real_car(run):
    """Add a drive that is not simulated, beside which the simulator's are odd."""
    config = quick_config()
    car = type("RealCar", (StandIn,), {"is_simulated": False})(config)
    with sampler_in(run, CarEnv(car, config), config, trains=True) as sampler:
        sampler.record("train", random_driver(config.action), 3)


@contextmanager
def served(run, stage=None):
    car = stage and (stage.live, stage.controls)
    with serving(run, run.load_config(None, []), "127.0.0.1", 0, car) as (url, _):
        yield Client(url)
