"""Which pool an episode belongs to."""

import hashlib


def is_holdout(bag_id: str, holdout_share: float) -> bool:
    """Decided by the bag's own id alone, so it survives renaming, copying and reordering."""
    draw = int.from_bytes(hashlib.sha256(bag_id.encode()).digest()[:8], "big")
    return draw < holdout_share * 2**64
