import os

import pytest

from agent_capture.settings import resolve


@pytest.fixture(autouse=True)
def clean_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)
    # A clean resolution makes the next mistake a new one, which is logged.
    resolve({}, {}, {})
