"""The stages of `setup`, in order. Each is kept once it is done."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from rc_car_rl.car import topics
from rc_car_rl.core.car import STOP
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.core.files import write_whole
from rc_car_rl.core.view import View
from rc_car_rl.doctor.checks import Check
from rc_car_rl.setup.bench import NO, YES, Bench, Owner
from rc_car_rl.setup.blocks import NO_REVERSE, on_blocks
from rc_car_rl.setup.bump import bump
from rc_car_rl.setup.by_picture import camera_in
from rc_car_rl.setup.cautious import cautious_config
from rc_car_rl.setup.donkey import read_calibration
from rc_car_rl.setup.drive import told_in
from rc_car_rl.setup.floor import Floor
from rc_car_rl.setup.gamepad import set_up_gamepad
from rc_car_rl.setup.measure import measure
from rc_car_rl.setup.moves import Mover, Stopped, ticks
from rc_car_rl.setup.nearest import choose_profile, find_sensors
from rc_car_rl.setup.progress import PROFILE, Progress
from rc_car_rl.setup.recording import Recording
from rc_car_rl.setup.sensors import read_at_rest
from rc_car_rl.setup.signs import DRIVE, STEER
from rc_car_rl.setup.size import find_size
from rc_car_rl.setup.stops import try_stops
from rc_car_rl.suggest.profile import gridded
from rc_car_rl.suggest.signals import is_readable
from rc_car_rl.suggest.suggestions import Suggestions
from rc_car_rl.suggest.text import commented_yaml

_FIRST_MPS = 0.6
_AT_REST_S = 2.5
_MOST_CORRECTIONS = 3
_HEADING = "Written by `rc-car-rl setup`. To go faster, raise car.speed_mps a little at a time."
OPEN_HEADING = "What setup could not tell:"


def folder_for(out: Path) -> Path:
    """Return where a `setup` that is to write ``out`` keeps its progress."""
    return out.with_name(f"{out.name}.setup")


class Setup:
    def __init__(
        self, bench: Bench, owner: Owner, out: Path, progress: Progress, donkey: Path | None = None
    ) -> None:
        """``donkey`` is a Donkeycar's myconfig.py, which the user has named."""
        self._donkey = donkey
        self._bench, self._owner, self._out, self._progress = bench, owner, out, progress
        self._folder = folder_for(out)
        self._floor_bag = self._folder / "floor.mcap"
        self._is_on_blocks = self._is_on_floor = False

    def run(self) -> list[Check]:
        """Do the stages that are left, write the config, and return what `doctor` says of it."""
        progress, bench, owner = self._progress, self._bench, self._owner
        self._graph = bench.graph()
        stages: dict[str, Callable[[], None]] = {
            "the car's topics": self._look,
            "the gamepad": self._gamepad,
            "on blocks": self._blocks,
            "the stops": self._stops,
            "on the floor": self._floor,
            "a slow crash": self._bump,
        }
        for number, (name, stage) in enumerate(stages.items(), 1):
            if name not in progress.done:
                owner.tell(f"\nStage {number} of {len(stages)}: {name}.")
                stage()
                progress.done.append(name)
                progress.write(self._folder)
        config = self._final_config()
        write_whole(self._out, self._yaml().encode())
        shutil.rmtree(self._folder)
        owner.tell(f"\nWrote {self._out}. Checking it.")
        bench.start_gate(config)
        return bench.checks(config, computer=True)

    def _look(self) -> None:
        progress, owner, graph = self._progress, self._owner, self._graph
        has_profile = {f"{PROFILE}base", f"{PROFILE}commands.drive.type"} & {*progress.found.values}
        if not (self._donkey or has_profile):
            choose_profile(graph, progress, owner)
        read_calibration(self._donkey, progress, owner)
        find_sensors(graph, progress, owner)
        config = progress.config()
        base = progress.found.values.get(f"{PROFILE}base", "your own")
        found = [role for role, stream in config.car.profile.sensors if stream]
        owner.tell(f"Its profile is {base}, in {config.car.namespace}, with: {', '.join(found)}.")
        find_size(progress, owner)

    def _gamepad(self) -> None:
        self._stand_on_blocks()
        set_up_gamepad(self._bench, self._graph, self._progress, self._owner)

    def _blocks(self) -> None:
        bench, progress = self._bench, self._progress
        self._stand_on_blocks()
        # A VESC says nothing before its first command, so the gate sends its zeros.
        config = cautious_config(progress, on_blocks=True)
        bench.start_gate(config)
        recording, file = Recording(config, self._listen(config)), self._folder / "rest.mcap"
        bench.forget()
        recording.add(
            m for _ in range(ticks(_AT_REST_S)) for m in recording.shrunk(bench.tick(STOP))
        )
        recording.write(file)
        with gridded(file, config, Suggestions()) as bag:
            read_at_rest(bag, progress)
            self._drop_silent_sensors({topic.name for topic in bag.topics})
        config = cautious_config(progress, on_blocks=True)
        bench.start_gate(config)
        if failed := [check for check in bench.checks(config) if check.status == "fail"]:
            lines = [f"{check.name}: {check.detail}. {check.fix}" for check in failed]
            raise RcCarError("\n  ".join(["mend this, and run setup again:", *lines]))
        on_blocks(bench, progress, self._owner)

    def _stops(self) -> None:
        self._stand_on_blocks()
        self._listen(self._progress.config())
        try_stops(self._bench, self._progress, self._owner)

    def _floor(self) -> None:
        progress, owner = self._progress, self._owner
        self._stand_on_floor()
        for _ in range(_MOST_CORRECTIONS + 1):
            config = cautious_config(progress, on_blocks=False)
            recording = Recording(config, self._listen(config))
            look = partial(self._look_at_camera, recording, config)
            floor = Floor(Mover(self._bench, owner, config), owner, progress, recording)
            floor.drive(look)
            recording.write(self._floor_bag)
            owner.tell("Measuring.")
            if measure(self._floor_bag, config, progress, owner):
                if not floor.reverses:
                    progress.add("reset.backup_s", 0, "the car did not reverse", NO_REVERSE)
                self._final_config()
                return
            progress.write(self._folder)
            owner.tell("That is put right. Stand the car where it started, for the moves again.")
        raise RcCarError("the car's sensors and your answers keep disagreeing; run setup again")

    def _look_at_camera(self, recording: Recording, config: Config) -> View:
        recording.write(self._floor_bag)
        with gridded(self._floor_bag, config, Suggestions()) as bag:
            return camera_in(bag, told_in(bag, config), config).view

    def _bump(self) -> None:
        self._stand_on_floor()
        types = self._listen(self._progress.config())
        files = self._floor_bag, self._folder / "bump.mcap"
        bump(self._bench, self._progress, self._owner, types, files)

    def _stand_on_blocks(self) -> None:
        question = "Is the car level on blocks, with its wheels free and its motor's power on?"
        if not self._is_on_blocks and self._owner.ask("on_blocks", question, (YES, NO)) == NO:
            raise Stopped
        self._is_on_blocks = True
        self._bench.stand(on_blocks=True)

    def _stand_on_floor(self) -> None:
        behind_m = 1 if DRIVE in self._progress.seen else 2
        question = (
            f"Is the car on the floor, with 2 m clear ahead, 1.5 m to each side and {behind_m} m "
            "behind, and nobody in that space?"
        )
        if not self._is_on_floor and self._owner.ask("on_floor", question, (YES, NO)) == NO:
            raise Stopped
        self._is_on_floor = True
        self._bench.stand(on_blocks=False)

    def _listen(self, config: Config) -> dict[str, str]:
        """Listen to the car's own topics, and to all that could be a sensor. Return their types."""
        namespace, profile = config.car.namespace, config.car.profile
        types = {
            name: kind
            for name, kind in self._graph.spoken.items()
            if is_readable(kind, profile.definitions) and name.startswith(namespace)
        }
        for key, stream in profile.streams().items():
            if key.startswith("sensors") or key in (STEER, DRIVE):
                types[topics.full_name(namespace, stream.topic)] = stream.type
        self._bench.listen_to(types)
        return types

    def _drop_silent_sensors(self, heard: set[str]) -> None:
        config = self._progress.config()
        for role in ("heading", "acceleration", "bumper", "battery"):
            stream = getattr(config.car.profile.sensors, role)
            if stream and not (stream.stale_s or getattr(stream, "only_on_change", False)):
                name = topics.full_name(config.car.namespace, stream.topic)
                question = f"{name} is silent. Go on without it?"
                if name not in heard and self._owner.ask("without", question, (YES, NO)) == YES:
                    self._progress.add(f"{PROFILE}sensors.{role}", None, "it was silent")

    def _final_config(self) -> Config:
        progress = self._progress
        crawl_mps = progress.config({"car.speed_mps": None}).planner.crawl_mps
        speed_mps = min(max(_FIRST_MPS, crawl_mps), progress.profile.max_speed_mps)
        progress.add("car.speed_mps", speed_mps, "slow, for the first drives")
        progress.add("reset.wait_for_operator", True, "false lets it carry on alone after a crash")
        return progress.config()

    def _yaml(self) -> str:
        found = self._progress.found
        values = {"version": self._progress.keys()["version"], **found.values}
        whole = Suggestions(values, found.evidence, found.unknown)
        return commented_yaml(whole, [_HEADING], OPEN_HEADING)
