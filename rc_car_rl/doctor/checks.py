"""What `doctor` looks at, and what it says."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple


class Check(NamedTuple):
    name: str
    status: Literal["ok", "warn", "fail"]
    detail: str
    fix: str = ""


class Endpoint(NamedTuple):
    """A publisher or a subscriber."""

    node: str
    type: str
    reliable: bool


@dataclass
class TopicSurvey:
    publishers: list[Endpoint] = field(default_factory=list)
    subscribers: list[Endpoint] = field(default_factory=list)
    times_s: list[float] = field(default_factory=list)  # of arrival, since listening began
    bodies: list[bytes] = field(default_factory=list)  # the newest few
    delays_s: list[float] = field(default_factory=list)  # of frames stamped by this computer
    total_bytes: int = 0
    type_problem: str = ""  # in words, where ROS can't import the type


@dataclass
class Survey:
    """Of a car that stands still. ``topics`` are by their names in the profile."""

    seconds: float
    topics: dict[str, TopicSurvey]
    graph: dict[str, list[str]]  # each topic that someone else publishes, and its types
    gate_reasons: list[str] | None = None  # None where no gate runs
