"""Which pool an episode belongs to."""

import hashlib
from typing import Literal

Side = Literal["train", "holdout"]


def side_of(bag_id: str, holdout_share: float) -> Side:
    """Decided by the bag's own id alone, so it survives renaming, copying and reordering."""
    draw = int.from_bytes(hashlib.sha256(bag_id.encode()).digest()[:8], "big")
    return "holdout" if draw < holdout_share * 2**64 else "train"
