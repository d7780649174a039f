"""From an event to the record that a redactor is given, and back from what it returns."""

import functools
import time
from dataclasses import replace
from typing import Any

from agent_capture.core.record import CaptureRecord, default_redactor
from agent_capture.core.step import Run

_INT64 = 2**63
# The greatest 128-bit prime, and its golden section. They spread even consecutive ids evenly.
_ID_RANGE = 2**128 - 159
_ID_SPREAD = 0x9E3779B97F4A7C15F39CC0605CEDC835


def record_number(invocation_id: str) -> int:
    return int(invocation_id.replace("-", ""), 16) * _ID_SPREAD % _ID_RANGE


def is_sampled(invocation_id: str, rate: float) -> bool:
    """Decided from the record's id, so that a replay keeps the same runs."""
    return rate >= 1 or record_number(invocation_id) < rate * _ID_RANGE


def new_record(run: Run, event: Any, reason: str, with_content: bool, error_text: bool) -> CaptureRecord:
    if with_content:
        output = event.error_message if error_text and event.failed else event.output_text
        question, calls = event.input_text, event.tool_calls
    else:
        question, output, calls = "", "", event.tool_outline
    second, nanoseconds = divmod(run.end_time, 1_000_000_000)
    return CaptureRecord(
        f"{record_number(event.invocation_id):032x}",
        f"{_iso_second(second)}.{nanoseconds // 1000:06}+00:00",
        event.agent_name,
        event.invocation_id,
        (reason,),
        event.status,
        question,
        output,
        calls,
        event.error_type,
        "redacted" if with_content else "omitted",
        # Read last: reading the content is what finds a cut.
        truncated=run.truncated,
    )


@functools.lru_cache(maxsize=8)
def _iso_second(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(second))


def accept(returned: object, given: CaptureRecord) -> CaptureRecord:
    """A redactor's result as a store may see it. It cannot hide that content was cut, or name another format."""
    if not isinstance(returned, CaptureRecord):
        raise TypeError
    if returned.content != "redacted":
        returned = default_redactor(returned)
    if (given.truncated and not returned.truncated) or returned.schema_version is not given.schema_version:
        returned = replace(
            returned, truncated=given.truncated or returned.truncated, schema_version=given.schema_version
        )
    return returned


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
