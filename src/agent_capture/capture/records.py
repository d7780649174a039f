"""From an event to the record that a redactor is given, and back from what it returns."""

import hashlib
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from typing import Any

from agent_capture.model.record import CaptureRecord, default_redactor
from agent_capture.model.step import Run

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_INT64 = 2**63


def record_id(invocation_id: str) -> str:
    return hashlib.sha256(invocation_id.encode()).hexdigest()[:32]


def is_sampled(invocation_id: str, rate: float) -> bool:
    """Decided from the id, so that a replay keeps the same runs."""
    return rate >= 1 or (rate > 0 and int(record_id(invocation_id), 16) < rate * 2**128)


def new_record(run: Run, event: Any, reason: str, with_content: bool, error_text: bool) -> CaptureRecord:
    if with_content:
        output = event.error_message if error_text and event.failed else event.output_text
        content = (event.input_text, output, event.tool_calls)
    else:
        content = ("", "", event.tool_outline)
    captured_at = (_EPOCH + timedelta(microseconds=run.end_time // 1000)).isoformat(timespec="microseconds")
    return CaptureRecord(
        record_id(event.invocation_id),
        captured_at,
        event.agent_name,
        event.invocation_id,
        (reason,),
        event.status,
        *content,
        error_type=event.error_type,
        content="redacted" if with_content else "omitted",
        # Read last: reading the content is what finds a cut.
        truncated=run.truncated,
    )


def accept(returned: object, given: CaptureRecord) -> CaptureRecord:
    """A redactor's result as a store may see it. It cannot hide that content was cut."""
    if not isinstance(returned, CaptureRecord):
        raise TypeError
    if returned.content != "redacted":
        returned = default_redactor(returned)
    return replace(returned, truncated=True) if given.truncated and not returned.truncated else returned


def measures(event: Any) -> dict[str, Any]:
    """The log record's attributes that are not in the record."""
    usage = event.usage
    values = {"agent_capture.duration_ms": usage.duration_ms, "agent_capture.model_turns": usage.model_turns}
    # Token counts are whatever the instrumentation wrote.
    if usage.input_tokens is not None and abs(usage.input_tokens) < _INT64:
        values["gen_ai.usage.input_tokens"] = usage.input_tokens
    if usage.output_tokens is not None and abs(usage.output_tokens) < _INT64:
        values["gen_ai.usage.output_tokens"] = usage.output_tokens
    return values
