import pytest

from browser import chromium


@pytest.fixture(scope="module")
def browser():
    """One Chromium for a module's tests. Each page has its own storage and connections."""
    with chromium() as launched:
        yield launched
