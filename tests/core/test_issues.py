from dataclasses import replace

import pytest

from agent_capture import ToolActivity
from agent_capture.core.issues import issue_of
from tests.redactors.samples import record

FINE, BROKEN = ToolActivity("pay"), ToolActivity("find", error=True, error_type="KeyError")
FAILED = record(tool_calls=(BROKEN,), error_type="KeyError", error_site="shop:find", signals=("tool_error",))
OUTAGE = record(tool_calls=(), error_type="APIError", finish_reason="error", signals=())
RECOVERED = replace(FAILED, status="completed", error_type=None)


def test_an_id_never_changes_as_stored_records_have_it():
    assert (issue_of(FAILED), issue_of(RECOVERED)) == ("524c9f8ef23f", "3d77d7a7ec4f")


@pytest.mark.parametrize("status", ["completed", "interrupted"])
def test_a_run_with_no_fault_has_no_issue(status):
    assert issue_of(replace(OUTAGE, status=status)) is None


def test_one_cause_is_one_issue():
    other_run = {"release": "2", "input_text": "other", "tool_calls": (FINE, BROKEN), "signals": ("tool_loop",)}
    assert issue_of(replace(FAILED, **other_run)) == issue_of(FAILED)
    # The agent had got over this failure when the model went down.
    assert issue_of(replace(OUTAGE, tool_calls=(BROKEN,), signals=("tool_error",))) == issue_of(OUTAGE)
    assert issue_of(replace(OUTAGE, tool_calls=(replace(BROKEN, error_type="APIError"),))) == issue_of(OUTAGE)


def test_different_causes_are_different_issues():
    other_tool = (replace(BROKEN, name="refund"),)
    too_many_retries = replace(FAILED, error_type="RetryError", finish_reason="tool_call")
    causes = [
        FAILED,
        replace(FAILED, agent_name="billing"),
        replace(FAILED, status="abandoned"),
        replace(FAILED, error_site="shop:parse"),
        replace(FAILED, error_site="billing:find"),
        replace(FAILED, tool_calls=other_tool),
        too_many_retries,
        replace(too_many_retries, tool_calls=other_tool),
        RECOVERED,
        replace(RECOVERED, tool_calls=(replace(BROKEN, error_type="TimeoutError"),)),
        replace(RECOVERED, signals=("tool_error", "tool_loop")),
    ]
    assert len(set(map(issue_of, causes))) == len(causes)
