"""Finishing a bag whose writer was killed."""

import shutil
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from rc_car_rl.bags.format import BAG_VERSION, Ending, Summary, is_finished, mcap_of, read_summary
from rc_car_rl.bags.steps import OwnBag, open_own_bag
from rc_car_rl.bags.writer import BagWriter
from rc_car_rl.car import topics
from rc_car_rl.core.car import Message
from rc_car_rl.core.episode import build_episode
from rc_car_rl.core.errors import BagError, DamagedBag
from rc_car_rl.core.files import aside, try_lock
from rc_car_rl.core.observation import COLLISION


def recover(bag: Path, salvaged_from: str = "") -> Summary:
    """Write the steps that reached the disk as a finished bag, and keep the original as *.cut."""
    file = mcap_of(bag)
    with file.open("rb") as original:
        if not try_lock(original):
            raise BagError("it is still being written")
        if is_finished(bag):  # by its writer, or by another recovery, since the caller looked
            return read_summary(bag)
        try:
            opened = open_own_bag(bag)
        except (BagError, OSError):
            raise
        except Exception as error:
            raise DamagedBag("none of it reached the disk") from error
        start, messages = opened.start, list(_up_to_the_cut(opened.messages))
        readable, observation = OwnBag(start, iter(messages)), start.least_observation
        steps = [step.decode(observation) for step in readable.steps()]
        if len(steps) < 2:
            raise DamagedBag("none of its steps reached the disk")
        if (ending := readable.ending) is None:
            crashed = steps[-1].state[COLLISION]
            ending = Ending(end="collision" if crashed else "fault", reason="recovered")
        # An earlier format's steps don't say which file drove, so its stints are left unknown.
        stints = OwnBag(start, iter(messages)).stints(ending) if start.version >= 9 else None
        summary = Summary.of(start, build_episode(steps, ending.end), ending.reason, stints)
        if not (kept := file.with_suffix(".cut")).exists():
            with aside(kept) as copy:
                shutil.copyfile(file, copy)
        draft = file.with_name(f".{file.name}")
        draft.unlink(missing_ok=True)
        # A bag of format 1 is rewritten in today's, which says the same and more.
        start = start.model_copy(update={"version": BAG_VERSION})
        summary = summary.model_copy(
            update={"version": BAG_VERSION, "salvaged_from": salvaged_from}
        )
        with closing(BagWriter(draft, start, messages[0].time_ns - 1)) as writer:
            writer.write(message for message in messages if message.topic != topics.ROLLOUT_END)
            return writer.finish(summary, file.name)


def _up_to_the_cut(messages: Iterator[Message]) -> Iterator[Message]:
    with suppress(Exception):  # which error depends on the byte where the file ends
        yield from messages
