"""The routes. The disk is read on threads of its own, so that nothing holds up an e-stop."""

import asyncio
import base64
import hashlib
import json
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from importlib.resources import files
from typing import Annotated, Any, TypeVar

from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from pydantic import StrictBool, StrictFloat, StrictInt

from rc_car_rl.car import topics
from rc_car_rl.core.config.fields import Section
from rc_car_rl.core.episode import End
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.dashboard.bag_frames import FrameCache, NotFound
from rc_car_rl.dashboard.controls import Controls, NoAnswer
from rc_car_rl.dashboard.listing import Wanted
from rc_car_rl.dashboard.live import Live
from rc_car_rl.dashboard.run_view import RunView

_SCRIPTS = (
    *("common.js", "charts.js", "paths.js", "map.js", "live.js", "address.js", "words.js"),
    *("edits.js", "learning.js", "list.js", "frames.js", "viewer.js", "main.js"),
)
_GOAL = {
    "speed_mps": "goal.speed_mps",
    "heading_rad": "goal.heading_rad",
    "heading_cost": "planner.heading_cost",
}

LiveCar = tuple[Live, Controls]
_T = TypeVar("_T")


class _Cap(Section):
    speed_mps: StrictFloat


class _Goal(Section):
    speed_mps: StrictFloat | None = None
    heading_rad: StrictFloat | None = None
    heading_cost: StrictFloat | None = None


class _Change(Section):
    excluded: StrictBool | None = None
    end: End | None = None
    labelled: StrictBool | None = None
    belongs: StrictBool | None = None


class _Mark(Section):
    steps: StrictInt


@contextmanager
def dashboard_app(run_view: RunView, car: LiveCar | None) -> Iterator[FastAPI]:
    app = FastAPI(openapi_url=None)
    for kind in (RcCarError, OSError, RequestValidationError):
        app.add_exception_handler(kind, _refuse)
    html, policy = _page(is_on_ros=bool(car))

    @app.get("/")
    async def page() -> Response:
        return HTMLResponse(html, headers={"Content-Security-Policy": policy})

    _add_car(app, car)
    with ExitStack() as stack:
        frames = stack.enter_context(closing(FrameCache()))
        # There are two threads, so that a long bag being opened delays no edit.
        threads = (stack.enter_context(ThreadPoolExecutor(1)) for _ in range(2))
        _add_run(app, run_view, frames, *threads)
        yield app


def _add_car(app: FastAPI, car: LiveCar | None) -> None:
    def on_ros() -> LiveCar:
        if not car:
            raise RcCarError("this dashboard is not on ROS")
        return car

    @app.get("/api/live")
    async def live() -> Response:
        return _json(car and car[0].state())

    @app.get("/api/frame")
    def frame() -> Response:
        try:
            jpeg = on_ros()[0].frame()
        except ValueError as error:
            raise RcCarError(str(error)) from None
        return Response(jpeg, media_type="image/jpeg") if jpeg else Response(status_code=204)

    @app.post("/api/car/{verb}")
    async def press(verb: str, seen_s: float | None = None) -> Response:
        if verb not in topics.VERBS:
            raise NotFound(f"the car takes only {', '.join(topics.VERBS)}")
        return _json({"message": await on_ros()[1].press(verb, seen_s)})

    @app.post("/api/speed-cap")
    async def cap_speed(cap: _Cap, seen_s: float | None = None) -> Response:
        return _json({"message": await on_ros()[1].cap_speed(cap.speed_mps, seen_s)})

    @app.post("/api/goal")
    async def set_goal(goal: _Goal, seen_s: float | None = None) -> Response:
        parameters = {_GOAL[key]: value for key, value in _given(goal).items()}
        return _json({"message": await on_ros()[1].set_goal(parameters, seen_s)})


def _add_run(
    app: FastAPI,
    run_view: RunView,
    frames: FrameCache,
    listing: ThreadPoolExecutor,
    reading: ThreadPoolExecutor,
) -> None:
    async def on(thread: ThreadPoolExecutor, job: Callable[..., _T], *arguments: Any) -> _T:
        return await asyncio.wrap_future(thread.submit(job, *arguments))

    @app.get("/api/run")
    async def overview() -> Response:
        return _json(await on(listing, run_view.overview))

    @app.get("/api/rollouts")
    async def rollouts(wanted: Annotated[Wanted, Query()]) -> Response:
        return _json(await on(listing, run_view.page, wanted))

    @app.get("/api/rollouts/{name}")
    async def rollout(name: str) -> Response:
        return _json(await on(listing, run_view.facts, name))

    @app.post("/api/rollouts/{name}")
    async def edit(name: str, change: _Change, seen: str | None = None) -> Response:
        return _json(await on(listing, run_view.edit, name, seen, _given(change)))

    @app.post("/api/rollouts/{name}/mark")
    async def mark(name: str, crash: _Mark, seen: str | None = None) -> Response:
        return _json(await on(listing, run_view.mark, name, seen, crash.steps))

    @app.post("/api/rollouts/{name}/unmark")
    async def unmark(name: str, seen: str | None = None) -> Response:
        return _json(await on(listing, run_view.unmark, name, seen))

    @app.get("/api/rollouts/{name}/steps")
    async def steps(name: str) -> Response:
        entry = await on(listing, run_view.entry, name)
        return _json(await on(reading, frames.steps, entry))

    @app.get("/api/rollouts/{name}/frames/{number}")
    async def frame(name: str, number: int) -> Response:
        bag, in_bag = await on(listing, run_view.frame_in_bag, name, number)
        return Response(await on(reading, frames.frame, bag, in_bag), media_type="image/jpeg")


def _given(body: Section) -> dict[str, Any]:
    if not (values := body.model_dump(exclude_none=True)):
        raise RcCarError(f"give one or more of {', '.join(type(body).model_fields)}")
    return values


def _json(content: Any, status: int = 200) -> Response:
    """Return JSON in ASCII, since a file's name need not be valid text."""
    return Response(json.dumps(content), status, media_type="application/json")


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return _json({"detail": f"{'.'.join(map(str, first['loc']))}: {first['msg']}"}, 422)
    status = 404 if isinstance(error, NotFound) else 504 if isinstance(error, NoAnswer) else 409
    return _json({"detail": str(error)}, status)


def _page(*, is_on_ros: bool) -> tuple[str, str]:
    """Return the page and its content security policy.

    It is one document, since a script's own request would lack the token.
    """
    folder = files(__package__) / "page"
    script = "\n".join((folder / name).read_text("utf-8") for name in _SCRIPTS)
    html, style = ((folder / name).read_text("utf-8") for name in ("index.html", "style.css"))
    hashes = [
        base64.b64encode(hashlib.sha256(t.encode()).digest()).decode() for t in (script, style)
    ]
    if is_on_ros:  # so that E-STOP is there before any request has been answered
        html = html.replace("<body>", '<body class="on-ros">')
    html = html.replace("<style></style>", f"<style>{style}</style>")
    html = html.replace(
        '<script type="module"></script>', f'<script type="module">{script}</script>'
    )
    return html, (
        "default-src 'none'; script-src 'sha256-{}'; style-src 'sha256-{}'; connect-src 'self'; "
        "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'".format(*hashes)
    )
