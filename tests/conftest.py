import os

import pytest

from agent_capture.sdk.positions import RUN_ERRORS
from agent_capture.sdk.providers import followers
from tests.support.pipeline import open_pipelines

try:
    from hypothesis import settings
except ImportError:
    # The suites that run in a framework's own environment do without it.
    pass
else:
    settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
    settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _isolated(monkeypatch):
    """No test reads the developer's own settings, or leaves a pipeline's threads behind."""
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)
    known = list(open_pipelines)
    yield
    for pipeline in [pipeline for pipeline in open_pipelines if pipeline not in known]:
        pipeline.close()


@pytest.fixture(autouse=True)
def _no_earlier_errors():
    """The guard follows a run's error through the whole process, and so would follow it into the next test."""
    RUN_ERRORS.__init__()


@pytest.fixture(autouse=True)
def _no_lasting_set_up(monkeypatch):
    """A set-up that was given no provider guards all others for good, and so would guard the next test's."""
    monkeypatch.setattr(followers, "of_traces", followers.of_traces)
    monkeypatch.setattr(followers, "of_logs", followers.of_logs)
