"""What `doctor` looks at, and what it says."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

CheckStatus = Literal["ok", "warn", "fail"]
# A check without its name: the status, the detail and perhaps a fix.
CheckResult = tuple[CheckStatus, str] | tuple[CheckStatus, str, str]


class Check(NamedTuple):
    name: str
    status: CheckStatus
    detail: str
    fix: str = ""


class Endpoint(NamedTuple):
    """A publisher or a subscriber."""

    node: str
    type: str
    reliable: bool


@dataclass
class TopicSurvey:
    """Who is on one topic, and what arrived on it."""

    publishers: list[Endpoint] = field(default_factory=list)
    subscribers: list[Endpoint] = field(default_factory=list)
    times_s: list[float] = field(default_factory=list)  # of arrival, since listening began
    bodies: list[bytes] = field(default_factory=list)  # the newest few
    delays_s: list[float] = field(default_factory=list)  # of frames stamped by this computer
    total_bytes: int = 0
    type_problem: str = ""  # why ROS can't import the type, if it can't


@dataclass
class Survey:
    """What was found on a standing car. ``topics`` is keyed by the profile's topic names."""

    seconds: float
    topics: dict[str, TopicSurvey]
    graph: dict[str, list[str]]  # each topic that someone else publishes, and its types
    gate_reasons: list[str] | None = None  # None where no gate runs
