"""What makes a rosbag2 one of ours: a start record, a record after each step, and a summary."""

import hashlib
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import BaseModel, ConfigDict, Field

from rc_car_rl.bags.setup import Setup
from rc_car_rl.bags.stints import Stint
from rc_car_rl.core.config.observation import ObservationConfig
from rc_car_rl.core.config.profile import Profile
from rc_car_rl.core.config.profile_file import shipped
from rc_car_rl.core.config.sections import ActionConfig, SimConfig
from rc_car_rl.core.config.yaml_file import is_too_deep
from rc_car_rl.core.episode import End, Episode
from rc_car_rl.core.errors import BagError, DamagedBag
from rc_car_rl.core.view import Lens

BAG_VERSION = 9
METADATA_FILE = "metadata.yaml"
REASON_FILE = "reason.txt"  # why a bag is in quarantine
METADATA_ROOT = "rosbag2_bagfile_information"
SUMMARY_KEY = "rc_car_rl"
LIBRARY = "rc_car_rl"  # in the header of the MCAP file
# Under this key, each MCAP channel's metadata has its topic as the profile names it.
TOPIC_KEY = "rc_car_rl_topic"
MAX_METADATA_BYTES = 1024 * 1024
# This topic has an imported step's sensors, and from format 6 on its frame's number too.
IMPORT_STATE, FRAME_NUMBER = "import/state", "frame"

Kind = Literal["train", "eval"]
Ranges = tuple[tuple[int, int], ...]  # of frames: each one's first and last


class _RolloutFacts(BaseModel):
    """What both the start record and the summary say of a rollout."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    version: int = BAG_VERSION
    id: str = Field(pattern=r"^[0-9A-Za-z][0-9A-Za-z_-]{0,99}$")
    kind: Kind
    simulated: bool
    namespace: str
    step_s: float
    max_steer_rad: float
    steps_before: int  # training steps that the run had driven
    rescues: int  # by the reset that led to this rollout
    human: bool = False  # a person drove it
    labelled: bool = True  # a crash would have been recorded
    lens: Lens | None = None  # by the camera's own calibration, from format 7 on
    is_clip: bool = False  # only the end of a rollout, from a car that just drives


class Origin(BaseModel):
    """All that the simulator needs to drive a rollout again, exactly."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    seed: int = Field(ge=0)  # of the hallway
    sim: SimConfig
    observation: ObservationConfig
    action: ActionConfig
    state: list[float]


class Start(_RolloutFacts):
    """All that is needed to decode the bag, whatever config reads it later."""

    profile: Profile = shipped("rccar")  # the only car that format 1 knew
    origin: Origin | None = None  # of the simulator's rollouts, from format 4 on

    @property
    def least_observation(self) -> ObservationConfig:
        """Return one that the bag can give, for those who want only its other numbers."""
        inputs = ["camera" if self.profile.sensors.camera else "scan"]
        return ObservationConfig.model_validate({"inputs": inputs, "width": 16, "height": 16})

    def check_gives(self, observation: ObservationConfig) -> None:
        """Raise BagError unless it has what a network would read. A missing scan is only unseen."""
        sensors = self.profile.sensors
        if observation.has_camera and not sensors.camera:
            raise BagError(
                "it has scans and no camera frames, so it needs observation.inputs=[scan]"
            )
        if not (observation.has_camera or sensors.scan):
            raise BagError("it has no lidar scans, and observation.inputs is [scan]")


class Ending(BaseModel):
    end: End
    reason: str = ""


class Source(BaseModel):
    """Where an episode that was cut from another tool's recording came from."""

    model_config = ConfigDict(frozen=True)

    path: str
    digest: str
    steps: int  # that all of the recording gives
    camera: str = ""
    frames: tuple[int, int] = (0, 0)  # the numbers of the first and the last that it uses
    last_frame: str = ""  # a hash of that frame, by which a part of the same recording is known
    reading: str = ""  # a hash of --profile and --rate, where one was given
    setup: Setup | None = None  # that a bag was read with, from format 6 on
    # These two are from format 6 on, and are empty for one file that is read in its own order.
    parts: tuple[str, ...] = ()  # the paths of the bags that were joined into the recording
    # This has its frames in their stored order, by the digest of the whole and of each file.
    stored: dict[str, Ranges] = {}

    @property
    def places(self) -> dict[str, Ranges]:
        """Return the ranges of frames that the episode has, by the digest of what stores them."""
        return self.stored or {self.digest: (self.frames,)}


class Summary(_RolloutFacts, Ending):
    """A rollout's totals, kept in ``metadata.yaml`` so that no message need be read for them."""

    steps: int
    metres: float
    policy_versions: list[int]
    sha256: str = Field(default="", pattern=r"^[0-9a-f]*$")
    source: Source | None = None
    salvaged_from: str = ""  # the SHA-256 of the bag whose damaged copy this was read from
    stints: list[Stint] | None = None  # of a sampler's rollouts, from format 9 on

    @property
    def copy_name(self) -> str:
        """Return the bag's name in another run. Two seeded runs can share an id, but no digest."""
        return f"{self.id}-{self.sha256[:8]}"

    @classmethod
    def of(
        cls, start: Start, episode: Episode, reason: str, stints: list[Stint] | None = None
    ) -> "Summary":
        return cls(
            **start.model_dump(exclude={"profile", "origin"}),
            end=episode.end,
            reason=reason,
            steps=len(episode),
            metres=episode.metres(start.step_s),
            policy_versions=sorted(set(episode.policy_versions.tolist())),
            stints=stints,
        )


def is_finished(bag: Path) -> bool:
    return (bag / METADATA_FILE).is_file()


def is_our_mcap(file: Path) -> bool:
    with file.open("rb") as stream:
        start = stream.read(64)
    return start.startswith(b"\x89MCAP") and LIBRARY.encode() in start


def mcap_of(bag: Path) -> Path:
    files = [file for file in bag.glob("*.mcap") if not file.name.startswith(".")]
    if len(files) != 1:
        raise (BagError if files else DamagedBag)(
            f"it has {len(files)} MCAP files, and a bag from rc_car_rl has one"
        )
    return files[0]


def digest(file: Path) -> str:
    sha256 = hashlib.sha256()
    with file.open("rb") as stream:
        while block := stream.read(1 << 20):
            sha256.update(block)
    return sha256.hexdigest()


def read_summary(bag: Path) -> Summary:
    try:
        with (bag / METADATA_FILE).open("rb") as file:
            data = file.read(MAX_METADATA_BYTES + 1)
        if len(data) > MAX_METADATA_BYTES or is_too_deep(data := _without_topics(data)):
            raise BagError(f"its {METADATA_FILE} is over 1 MiB, or nested too deeply")
        metadata: Any = yaml.load(data, yaml.CSafeLoader)
        text = (metadata[METADATA_ROOT].get("custom_data") or {}).get(SUMMARY_KEY)
        if text is None:
            raise BagError("it was not recorded by rc_car_rl; `rc-car-rl ingest` converts it")
        check_version(text)
        return Summary.model_validate_json(text)
    except OSError as error:
        raise BagError(f"can't read its {METADATA_FILE}: {error.strerror}") from None
    except (yaml.YAMLError, ValueError, KeyError, TypeError, AttributeError):
        raise DamagedBag(f"its {METADATA_FILE} is damaged") from None


def _without_topics(metadata: bytes) -> bytes:
    """Leave out what lies before our summary, since parsing that would take most of the time."""
    root = f"{METADATA_ROOT}:\n".encode()
    summary_at = metadata.find(f"\n  custom_data:\n    {SUMMARY_KEY}: ".encode())
    is_ours = metadata.startswith(root) and summary_at > 0
    return root + metadata[summary_at:] if is_ours else metadata


class Versioned(BaseModel):
    version: int


def check_version(record: str) -> None:
    version = Versioned.model_validate_json(record).version
    if version > BAG_VERSION:
        raise BagError(f"it is in bag format {version}; upgrade rc_car_rl to read it")


def started_ns(bag: Path) -> int | None:
    """Return the log time of a finished bag's first message, without parsing all its metadata."""
    with suppress(OSError), (bag / METADATA_FILE).open("rb") as file:
        if found := re.search(rb"nanoseconds_since_epoch: (\d+)", file.read(512)):
            return int(found[1])
    return None
