"""Serving the dashboard from a thread, for as long as a block lasts."""

import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from rc_car_rl.core.config.sections import Config
from rc_car_rl.dashboard.access import Access, choose_token
from rc_car_rl.dashboard.address import is_local, links, listen, qr_code
from rc_car_rl.dashboard.app import LiveCar, dashboard_app
from rc_car_rl.dashboard.run_view import RunView
from rc_car_rl.run.directory import RunDir


@contextmanager
def serving(
    run: RunDir, config: Config, host: str, port: int, car: LiveCar | None
) -> Iterator[tuple[str, str]]:
    """Serve the dashboard, print its link on standard error, and yield the link and the token."""
    token = choose_token()
    stop = threading.Event()
    if car:  # a thread that reads a bag may hold up an e-stop for this long at a time
        sys.setswitchinterval(0.0005)
    with listen(host, port) as listener, dashboard_app(RunView(run, config, stop), car) as app:
        settings = uvicorn.Config(
            Access(app, token),
            http="h11",
            ws="none",
            lifespan="off",
            proxy_headers=False,
            log_config=None,
            log_level="error",
            access_log=False,  # which would hold the token
        )
        # At the end it reports each request that is cut short, with a traceback.
        logging.getLogger("uvicorn.error").filters = [lambda record: not stop.is_set()]
        server = uvicorn.Server(settings)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            urls = links(listener, token)
            lines = [f"The dashboard is at {url}" for url in urls]
            if not is_local(listener):
                lines += [qr_code(urls[0]), "Whoever has this link can arm the car."]
            print(*lines, sep="\n", file=sys.stderr, flush=True)
            yield urls[0], token
        finally:
            stop.set()
            server.should_exit = server.force_exit = True  # or a stalled browser could keep it
            thread.join()
