"""Episodes, bags and policies for tests."""

import tempfile
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from PIL import Image

from rc_car_rl import SimCar, load_config
from rc_car_rl.core.episode import Episode
from rc_car_rl.core.errors import Interruption
from rc_car_rl.driving.sampler import FixedPolicy, resume_sampler
from rc_car_rl.env.sim_env import SimEnv
from rc_car_rl.inference.file import open_predictor
from rc_car_rl.model import file
from rc_car_rl.policy.planning_driver import PlanningDriver
from rc_car_rl.replay.cache import EpisodeCache
from rc_car_rl.replay.pool import Pool
from rc_car_rl.run.entry import Entry, Piece
from rc_car_rl.toolkit.student_training import StudentTrainer

QUICK = [
    "sampler.random_steps=20",
    "trainer.start_after_steps=20",
    "trainer.publish_every_updates=20",
    "trainer.batch_size=8",
    "trainer.holdout_share=0.3",
    "trainer.device=cpu",
    "trainer.updates_per_step=1",
    "model.frames=2",
]
# At full speed and with no brake or parallax, rollouts are short, and so is `learn`'s scoring.
HEADLONG = [
    *("sampler.gentle=false", "planner.brake=false", "planner.candidates=16"),
    *("trainer.parallax_weight=0", "camera.upside_down=false", "camera.mirrored=false"),
]


def empty_room(folder):
    """Write the map of a room of 6 m by 3 m, and return its YAML file."""
    Image.fromarray(np.full((60, 120), 255, np.uint8)).save(folder / "room.png")
    (folder / "room.yaml").write_text(
        "{image: room.png, resolution: 0.05, origin: [0, 0, 0], negate: 0, "
        "occupied_thresh: 0.65, free_thresh: 0.2}"
    )
    return folder / "room.yaml"


def quick_config(*overrides):
    return load_config(None, [*QUICK, *overrides])


def record(run, config, policy=None):
    """Drive the simulator until the run holds its minutes. Returns the live episodes."""
    run.adopt(config, drives=True)
    sampler = resume_sampler(
        run, SimEnv(config), config.seed, simulated=True, policies=FixedPolicy(policy)
    )
    episodes = []
    with closing(sampler.recorder):
        while not sampler.finished:
            episodes.append(sampler.drive().episode)
    return episodes


def untrained_policy(config, version=1):
    return file.untrained_policy(config.model_copy(update={"seed": version}), version)


def planning_driver(policy, config, timer=None):
    return PlanningDriver(open_predictor(file.pack_policy(policy)), config, timer)


class StandIn(SimCar):
    """The simulator, but like a real car it can't be placed. ``trouble`` stops its next reading."""

    state = trouble = None

    def sense(self, at_ns):
        if trouble := self.trouble:
            self.trouble = None
            raise Interruption(trouble, trouble)
        return super().sense(at_ns)


def policy_file(folder, config=None, version=1):
    path = folder / f"policy{version}.safetensors"
    path.write_bytes(file.pack_policy(untrained_policy(config or load_config(), version)))
    return path


def student_file(folder, *overrides):
    """Untrained, but with weights large enough for each input to matter."""
    policy = StudentTrainer(load_config(None, ["student.hidden=16", *overrides])).policy({})
    policy.model.head.weight *= 10
    (path := folder / "student.safetensors").write_bytes(file.pack_policy(policy))
    return path


@contextmanager
def pool_of(episodes, labelled=True, human=False):
    """Of Episodes, or of the (steps, end) of numbered ones."""
    episodes = [
        numbered_episode(number, *episode) if isinstance(episode, tuple) else episode
        for number, episode in enumerate(episodes, 1)
    ]
    observation = SimpleNamespace(
        shape=episodes[0].images.shape[1:], has_camera=True, has_scan=False
    )
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(EpisodeCache(Path(folder), observation)) as cache,
    ):
        entries = []
        for number, episode in enumerate(episodes, 1):
            names = dict.fromkeys(("sha256", "id", "copy_name"), f"{number:x}")
            summary = SimpleNamespace(human=human, end=episode.end, steps=len(episode), **names)
            cache.add(summary, episode)
            piece = Piece(0, len(episode), 0.0, None)
            entries.append(Entry(Path(), summary, piece, "train", episode.end, labelled))
        yield Pool(cache, entries)


def numbered_episode(number, steps, end):
    """Each image is (number, step), and each action (number, step + 1)."""
    marks = np.array([(number, step) for step in range(steps + 1)])
    actions = marks[1:].astype(np.float32)
    return Episode(
        inputs={
            "image": marks.astype(np.uint8).reshape(-1, 1, 2, 1),
            "state": np.ones((steps + 1, 5), np.float32),
            "goal": np.zeros((steps + 1, 2), np.float32),
        },
        asked=-actions,
        applied=actions,
        policy_versions=np.zeros(steps, np.int64),
        latencies_s=np.zeros(steps),
        end=end,
    )
