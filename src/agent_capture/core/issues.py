"""Group runs by cause. An issue's id comes from structure alone, so it is the same in every process and release."""

import hashlib
from collections.abc import Sequence
from typing import Protocol, TypeVar

from agent_capture.core.event import UNSUCCESSFUL
from agent_capture.core.record import CaptureRecord

_ID_DIGITS = 12


class _Call(Protocol):
    """How a tool call ended, in a record or in a store's quicker view of one."""

    @property
    def error(self) -> bool: ...

    @property
    def error_type(self) -> str | None: ...


Call = TypeVar("Call", bound=_Call)


def issue_id(*cause: str | None) -> str:
    """12 hex digits for the names that make up a cause."""
    joined = "\0".join(name or "" for name in cause)
    return hashlib.sha256(joined.encode(errors="replace")).hexdigest()[:_ID_DIGITS]


def issue_of(record: CaptureRecord) -> str | None:
    """The id of a run's issue, or None if the run has no fault."""
    is_unsuccessful = record.status in UNSUCCESSFUL
    if not is_unsuccessful and not record.signals:
        return None
    call = failing_call(record.tool_calls, record.status, record.error_type, record.finish_reason)
    tool = call.name if call else None
    # A recorded stack trace does not show a module's package, and a cause must have one id with or without it.
    site = (record.error_site or "").rpartition(".")[2]
    if is_unsuccessful:
        return issue_id(record.agent_name, record.status, record.error_type, tool, site)
    error_type = call.error_type if call else None
    return issue_id(record.agent_name, record.status, error_type, tool, site, *record.signals or ())


def failing_call(calls: Sequence[Call], status: str, error_type: str | None, finish_reason: str | None) -> Call | None:
    """The tool call that a run's fault is put down to, if any.

    In a run that went on, it is the first that failed. In a run that did not, a failure that the agent had got over is
    not the cause: otherwise one outage of the model would fall into many issues.
    """
    failed = [call for call in calls if call.error]
    if not failed:
        return None
    if status not in UNSUCCESSFUL:
        return failed[0]
    if finish_reason == "error":
        return None
    for call in reversed(failed):
        if call.error_type == error_type:
            return call
    # The framework raised an error of its own, such as for too many retries, and the model was not asked again.
    return calls[-1] if calls[-1].error and finish_reason else None
