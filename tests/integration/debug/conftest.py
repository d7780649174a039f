import os

from tests.debug.conftest import app, server

__all__ = ["app", "server"]

os.environ.update(LANGSMITH_TRACING="false", NO_PROXY="127.0.0.1")
