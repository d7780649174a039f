import os

import pytest

from tests.evals.conftest import case  # noqa: F401
from tests.frameworks.rig.mock_model import MockModel

os.environ.update(
    PYDANTIC_AI_NO_VERSION_CHECK="1",
    PYDANTIC_AI_NO_BANNER="1",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    LANGSMITH_TRACING="false",
    FASTMCP_CHECK_FOR_UPDATES="off",
)


@pytest.fixture(scope="session")
def server():
    with MockModel() as mock:
        yield mock


@pytest.fixture(autouse=True)
def model(server, monkeypatch):
    """The live model: every client is pointed at it, and there is no real key."""
    server.load(())
    monkeypatch.setenv("OPENAI_BASE_URL", server.base_url)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.base_url)
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    return server
