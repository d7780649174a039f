import pytest

from agent_capture.evals import load_cases
from tests.evals.samples import record, write_case


@pytest.fixture
def case(tmp_path):
    """Makes a case of a record, through its file."""

    def make(original=None, **parts):
        return load_cases(write_case(tmp_path / "cases", original or record(), **parts))[0]

    return make
