import pytest

from tests.debug.model_server import ModelServer
from tests.debug.support import App


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def app():
    return App()
