"""The uploader node: ships the run's finished bags to a trainer, and brings its policies back."""

import logging
import math
import threading
import time

from rc_car_rl.ros.node import NodeSetup
from rc_car_rl.run.fetch import PolicyFetcher
from rc_car_rl.run.remote_run import UploadError
from rc_car_rl.run.upload import Uploader

log = logging.getLogger(__name__)

_UPLOAD_EVERY_S, _LONGEST_PAUSE_S = 2.0, 15.0
# At shutdown the sampler finishes its bag, and then that is sent. ros2 launch waits 5 s in all.
_LAST_BAG_S, _LAST_TRY_S = 1.0, 3.0


def work(setup: NodeSetup) -> None:
    link = setup.link
    last_try_ends_s = -math.inf

    def give_up() -> bool:
        link.wait([], 0)
        return link.stop.is_set() and time.monotonic() > last_try_ends_s

    uploader = Uploader(setup.run, setup.parameters["to"], give_up)
    fetcher = PolicyFetcher(setup.run, uploader.remote, setup.config.sampler.min_free_mb)
    with setup.run.held_by("uploader"):
        pause_s = _UPLOAD_EVERY_S
        trouble = fetch_trouble = ""
        while not link.stop.is_set():
            # The policy comes first, since a car that has been away may have many bags to send.
            fetch_trouble = _try_to_fetch(fetcher, fetch_trouble, link.stop)
            if not link.stop.is_set():
                trouble = _try_to_upload(uploader, trouble)
            has_failed = trouble or fetch_trouble
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S) if has_failed else _UPLOAD_EVERY_S
            due_s = time.monotonic() + pause_s
            while time.monotonic() < due_s and not link.stop.is_set():
                link.wait([], pause_s)
        time.sleep(_LAST_BAG_S)
        last_try_ends_s = time.monotonic() + _LAST_TRY_S
        _try_to_upload(uploader, trouble)


def _try_to_fetch(fetcher: PolicyFetcher, earlier_trouble: str, stop: threading.Event) -> str:
    try:
        if version := fetcher.fetch():
            log.info("fetched policy %d", version)
    except (UploadError, OSError) as error:
        if str(error) != earlier_trouble and not stop.is_set():
            log.warning("%s. No new policy comes until a later try works.", error)
        return str(error)
    return ""


def _try_to_upload(uploader: Uploader, earlier_trouble: str) -> str:
    """Upload, and return what went wrong. That is logged only when it is news."""
    sent = uploader.sent
    try:
        uploader.upload()
    except (UploadError, OSError) as error:
        if str(error) != earlier_trouble:
            log.warning("%s. The bags stay on the car, and go with a later try.", error)
        return str(error)
    if uploader.sent > sent:
        log.info("sent %d more, %d in all", uploader.sent - sent, uploader.sent)
    return ""
