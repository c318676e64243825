"""What a drive tells of each key of a profile, and what it leaves open."""

from dataclasses import dataclass, field
from typing import Any

from rc_car_rl.bags.files.storage import Topic
from rc_car_rl.importing.advice import set_dotted

GUESS = "A GUESS"


@dataclass
class Suggestions:
    """Values, their evidence and open points, by dotted key. A guess is in all three."""

    values: dict[str, Any] = field(default_factory=dict)
    evidence: dict[str, str] = field(default_factory=dict)
    unknown: dict[str, str] = field(default_factory=dict)

    def add(self, key: str, value: Any, evidence: str, doubt: str = "") -> None:
        """Suggest a value. A ``doubt`` makes it a guess, and says what would settle it."""
        self.values[key] = value
        self.evidence[key] = f"{GUESS}: {evidence}" if doubt else evidence
        if doubt:
            self.unknown[key] = f"A guess. {doubt}"

    def add_topic(
        self, key: str, topic: Topic, path: str | None, why: str, doubt: str = ""
    ) -> None:
        """Suggest the topic, the type and the field for the stream ``key``."""
        self.add(f"{key}.topic", topic.name, why, doubt)
        self.values[f"{key}.type"] = topic.type.replace("/msg/", "/")
        if path not in (None, "data"):
            self.values[f"{key}.field"] = path

    @property
    def topics(self) -> dict[str, str]:
        return {key: value for key, value in self.values.items() if key.endswith("topic")}

    @property
    def open_points(self) -> list[str]:
        """Return ``unknown`` as lines, in which keys with the same reason are named together."""
        keys: dict[str, list[str]] = {}
        for key, reason in self.unknown.items():
            keys.setdefault(reason, []).append(key)
        return [f"- {', '.join(together)}: {reason}" for reason, together in keys.items()]

    @property
    def profile(self) -> dict[str, Any]:
        keys: dict[str, Any] = {}
        for key, value in self.values.items():
            set_dotted(keys, key, value)
        return keys


def rounded(value: float, digits: int = 3) -> float:
    return float(f"{value:.{digits}g}")


def listed(names: list[str], most: int = 8) -> str:
    names = list(dict.fromkeys(names))
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
