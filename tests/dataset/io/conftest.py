import pytest
from web_server import serving

from fleetfeed.dataset.io import retries


@pytest.fixture
def web(monkeypatch):
    monkeypatch.setattr(retries, "RETRY_PAUSES", (0, 0, 0))
    with serving() as server:
        yield server
