import pytest

from tests.cli.conftest import cli  # noqa: F401
from tests.cli.test_recordings import (  # noqa: F401
    test_audit_flags_each_recording_with_a_payload,
    test_audit_flags_nothing_after_the_guard,
    test_replay_gives_the_records_of_the_live_processor,
)
from tests.support.player import RECORDINGS


@pytest.fixture(params=sorted(path.parent.name for path in RECORDINGS.glob("*/expected.json")))
def framework(request):
    return request.param
