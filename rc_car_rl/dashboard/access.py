"""Who may ask the server anything: whoever has the token, from no other site's page."""

import os
import re
import secrets

from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rc_car_rl.core.errors import ConfigError

TOKEN_VARIABLE = "RC_CAR_RL_DASHBOARD_TOKEN"
MAX_BODY_BYTES = 4096

_ON_EVERY_RESPONSE = [
    (b"cache-control", b"no-store"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"no-referrer"),
    (b"x-content-type-options", b"nosniff"),
    (b"x-frame-options", b"DENY"),
]
_NO_TOKEN_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>This link does not work</title>
<link rel="icon" href="data:,">
<body style="font: 1rem/1.4 system-ui, sans-serif; max-width: 32em; margin: auto; padding: 16px">
<h1 style="font-size: 1.4rem">This link does not work</h1>
<p>Its token is missing, wrong, or from before the dashboard was started again.
<p>Open the link that the dashboard printed when it last started, or scan its QR code.
<p><b>This page can't stop the car.</b> Use the gamepad or the radio.
"""


def choose_token() -> str:
    token = os.environ.get(TOKEN_VARIABLE) or secrets.token_urlsafe(18)
    if not re.fullmatch(r"[A-Za-z0-9_-]{16,128}", token):
        raise ConfigError(f"{TOKEN_VARIABLE} must be 16 to 128 letters, digits, - and _")
    return token


class Access:
    """Checks every request. It wraps the whole app, so that no route can forget it.

    There is no cookie, which a browser would add to other pages' requests too. Whatever changes
    something needs the token in a header, which no form or link can set.
    """

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_ON_EVERY_RESPONSE]
            await send(message)

        app = self._app
        only_reads = scope["method"] == "GET"
        if refusal := self._refusal(HTTPConnection(scope), only_reads):
            status, detail = refusal
            if only_reads and not scope["path"].startswith("/api/"):
                app = HTMLResponse(_NO_TOKEN_PAGE, status)
            else:
                app = JSONResponse({"detail": detail}, status)
        await app(scope, receive, send_guarded)

    def _refusal(self, request: HTTPConnection, only_reads: bool) -> tuple[int, str] | None:
        headers = request.headers
        given = headers.get("authorization", "").removeprefix("Bearer ")
        if only_reads:
            given = given or request.query_params.get("token", "")
        if not secrets.compare_digest(given.encode(), self._token):
            return 403, "this needs the token; open the link that the dashboard printed"
        if only_reads:
            return None
        # Browsers send this header only to localhost and over HTTPS, where it also suits a proxy.
        if site := headers.get("sec-fetch-site"):
            is_ours = site == "same-origin"
        else:
            is_ours = headers.get("origin") in (None, f"http://{headers.get('host')}")
        if not is_ours:
            return 403, "another site's page may not change anything here"
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return 413, f"a request needs a Content-Length of at most {MAX_BODY_BYTES} bytes"
        return None
