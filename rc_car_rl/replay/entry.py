"""An episode as its run knows it, without its arrays."""

from dataclasses import dataclass
from pathlib import Path

from rc_car_rl.bags.format import Summary
from rc_car_rl.core.episode import End
from rc_car_rl.replay.split import Side


@dataclass
class Entry:
    """``side``, ``end`` and ``labelled`` are after the user's edits."""

    bag: Path
    summary: Summary
    side: Side
    end: End
    labelled: bool
    status: str = "pooled"  # or excluded, or dropped for want of capacity

    @property
    def name(self) -> str:
        return self.summary.copy_name
