"""The names that topics have in our bags, where playing them back reaches no car and no node."""

from rc_car_rl.bags.format import IMPORT_STATE
from rc_car_rl.car import topics

RECORDED = "/recorded"
_ONLY_IN_BAGS = (
    topics.ROLLOUT_START,
    topics.ROLLOUT_STEP,
    topics.ROLLOUT_IMAGE,
    topics.ROLLOUT_END,
    IMPORT_STATE,
)


def name_in_bag(namespace: str, topic: str) -> str:
    """Move every live topic under ``/recorded``, the sensors too.

    Any topic of a profile may be one that a driver obeys. And a replayed sensor would hide a flip
    from the gate, wind up its speed loop, or fake a crash that the sampler then backs away from.
    """
    name = topics.full_name(namespace, topic)
    return name if topic in _ONLY_IN_BAGS else RECORDED + name


def split_name(name: str) -> tuple[str, str]:
    """Return what a bag of ours put before a topic or a namespace, if anything, and the rest."""
    if f"{name}/".startswith(f"{RECORDED}/"):
        return RECORDED, name.removeprefix(RECORDED) or "/"
    return "", name


def live_name(name: str) -> str:
    return split_name(name)[1]
