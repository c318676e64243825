"""The dashboard's clients: a plain one, and headless Chromium."""

import http.client
import json
import os
import shutil
from contextlib import closing, contextmanager, nullcontext
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 120_000  # far above what a busy machine needs
_PHONE = {"viewport": {"width": 390, "height": 760}, "has_touch": True}


class Client:
    def __init__(self, url):
        self.url, parts = url, urlsplit(url)
        self.host, (self.token,) = parts.netloc, parse_qs(parts.query)["token"]

    def ask(self, path, body=None, method=None, **headers):
        """The status and the content. A header that is None is left out."""
        usual = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        sent = usual | {name.replace("_", "-"): value for name, value in headers.items()}
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        with closing(http.client.HTTPConnection(self.host, timeout=120)) as connection:
            connection.request(
                method or ("GET" if body is None else "POST"),
                path,
                data,
                {name: value for name, value in sent.items() if value is not None},
            )
            response = connection.getresponse()
            content, self.headers = response.read(), response.headers
        is_json = content and self.headers["Content-Type"] == "application/json"
        return response.status, json.loads(content) if is_json else content

    def __call__(self, path, body=None):
        status, content = self.ask(f"/api/{path}", body)
        assert status == 200, content
        return content


def need_chromium():
    names = "google-chrome", "chromium", "chromium-browser"
    found = next(filter(None, map(shutil.which, names)), None)
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Chromium on the PATH")
    return found


@contextmanager
def chromium():
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        options = {"executable_path": need_chromium(), "args": ["--disable-gpu"]}
        with closing(playwright.chromium.launch(**options)) as browser:
            yield browser


@contextmanager
def phone(url, browser=None):
    """A page at that address. It fails the test if its script fails or it asks another host."""
    with (
        nullcontext(browser) if browser else chromium() as browser,
        closing(browser.new_page(**_PHONE)) as page,
    ):
        errors, hosts = [], set()
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: hosts.add(urlsplit(request.url).netloc))
        page.goto(url)
        yield page
        assert (errors, hosts) == ([], {urlsplit(url).netloc})
