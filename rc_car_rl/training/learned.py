"""How a checkpoint knows the episodes that its model learns from."""

from xxhash import xxh3_64_intdigest

from rc_car_rl.run.catalog import Catalog


def steps_by_episode(catalog: Catalog) -> dict[int, int]:
    """Return the steps of each episode that is learned from, by a hash that any edit changes."""
    return {
        xxh3_64_intdigest(f"{entry.content} {entry.side}".encode()): entry.steps
        for entry in catalog.entries
        if entry.labelled and entry.status in ("pooled", "dropped")
    }
