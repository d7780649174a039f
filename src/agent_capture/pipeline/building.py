"""Build a run's record from its event: first the structure, which bypasses the redactor, and then the content."""

from __future__ import annotations

import functools
import hmac
import math
import re
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from agent_capture.core.conversation import Conversation, ToolCall
from agent_capture.core.event import ToolActivity
from agent_capture.core.fields import MAX_INTEGER, copy_with, table
from agent_capture.core.issues import issue_of
from agent_capture.core.json_values import clean_text
from agent_capture.core.names import MAX_NAME_LENGTH, is_given_name
from agent_capture.core.record import CaptureRecord

if TYPE_CHECKING:
    from agent_capture.assembly.event import RunEvent
    from agent_capture.core.step import Run
    from agent_capture.settings import Settings

# The greatest 128-bit prime, and its golden section. They spread even consecutive ids evenly.
_ID_RANGE = 2**128 - 159
_ID_SPREAD = 0x9E3779B97F4A7C15F39CC0605CEDC835
_MAX_LABEL_LENGTH = 128
_HASH_DIGITS = 16
# As in `1.4+build.7`, `shop:<lambda>`, `claude@20270101` and `@cf/llama`. No e-mail address fits.
_TECHNICAL_MARKS = re.compile(r"[+~<>]|^@|@(?=\w+$)")

_SOURCED = [(field, field.source) for field in table(CaptureRecord) if field.source is not None]
_ALWAYS_READ = [(field.name, source) for field, source in _SOURCED if not field.needs_content]
_READ_WITH_CONTENT = [(field, source) for field, source in _SOURCED if field.needs_content]
# Filling a copy of this takes 1 µs, and calling a frozen dataclass of so many fields takes 4.
_EMPTY_RECORD = CaptureRecord("", "", "", "", (), "", "", "")


def record_id(invocation_id: str) -> str:
    """The id of a run's record. It is the same wherever and however often the record is made."""
    return f"{_record_number(invocation_id):032x}"


def is_sampled(invocation_id: str, rate: float) -> bool:
    """Return whether a run is in the sample. Its id decides, so that a replay keeps the same runs."""
    return rate >= 1 or _record_number(invocation_id) < rate * _ID_RANGE


def _record_number(invocation_id: str) -> int:
    return int(invocation_id.replace("-", ""), 16) * _ID_SPREAD % _ID_RANGE


def pseudonym(key: bytes, kind: str, identifier: str) -> str | None:
    """The hash that stands for a `user` or a `session`. None if the id is unknown."""
    if not identifier:
        return None
    message = f"{kind}:{clean_text(identifier)}".encode()
    return hmac.digest(key, message, "sha256").hex()[:_HASH_DIGITS]


def structure_record(run: Run, event: RunEvent, settings: Settings, reason: str) -> CaptureRecord:
    """The record of a run, with no content."""
    values: dict[str, Any] = {
        "id": record_id(event.invocation_id),
        "captured_at": _iso_time(run.end_time),
        "agent_name": event.agent_name,
        "invocation_id": event.invocation_id,
        "reasons": (reason,),
        "status": event.status,
        "tool_calls": tuple(map(_checked_call, event.tool_outline)),
    }
    for name, source in _ALWAYS_READ:
        value = source(event)
        # People give services names of a few words.
        values[name] = value and _checked(value, allow_spaces=name == "service")
    if settings.labels:
        values["labels"] = _scalars(event.labels(settings.labels))
    if settings.pseudonym_key is not None:
        values["user_hash"] = pseudonym(settings.pseudonym_key, "user", event.user_id)
        values["session_hash"] = pseudonym(settings.pseudonym_key, "session", event.session_id)
    # Read last: reading the event is what finds a cut.
    values["truncated"] = run.truncated
    record = copy_with(_EMPTY_RECORD, values)
    issue = issue_of(record)
    return record if issue is None else copy_with(record, {"issue": issue})


def with_run_content(record: CaptureRecord, run: Run, event: RunEvent, settings: Settings) -> CaptureRecord:
    """Add the run's raw content to its record, for the redactor."""
    changes: dict[str, Any] = {"content": "redacted"}
    for field, source in _READ_WITH_CONTENT:
        value = source(event)
        changes[field.name] = value if field.is_content else _checked(value)
    changes["output_text"] = event.error_message if settings.error_text and event.failed else event.output_text
    changes["tool_calls"] = tuple(map(_checked_call, event.tool_calls))
    if settings.conversation and event.conversation is not None:
        changes["conversation"] = _checked_conversation(event.conversation, record.agent_name)
    changes["truncated"] = run.truncated
    return copy_with(record, changes)


def _iso_time(nanoseconds: int) -> str:
    minute, microseconds = divmod(nanoseconds // 1000, 60_000_000)
    second, fraction = divmod(microseconds, 1_000_000)
    return f"{_iso_minute(minute)}:{second:02}.{fraction:06}+00:00"


@functools.lru_cache(maxsize=8)  # Formatting takes 8 µs when the caches are cold, as they are after each run.
def _iso_minute(minute: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M", time.gmtime(minute * 60))


def _scalars(labels: Mapping[str, Any]) -> dict[str, Any]:
    """Return the labels that a record keeps: short texts, booleans and finite numbers."""
    kept: dict[str, Any] = {}
    for key, value in labels.items():
        if isinstance(value, str):
            if len(value) <= _MAX_LABEL_LENGTH:
                kept[key] = clean_text(value)
        elif isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
            kept[key] = value
    return kept


def _checked(value: Any, allow_spaces: bool = False) -> Any:
    """Return what a structure field may keep of a value that an instrumentation wrote, or None if that is nothing.

    It may keep a text that is spelt like a class, a model or a version, and a number that OTLP can hold.
    """
    if isinstance(value, str):
        return value if len(value) <= MAX_NAME_LENGTH and _is_name(value, allow_spaces) else None
    if isinstance(value, (tuple, list)):
        return tuple(filter(_checked, value)) or None
    is_number = isinstance(value, (int, float)) and abs(value) <= MAX_INTEGER
    return value if is_number else None


# Each record has the same few names, and checking one anew takes 1 µs of the 7 that building it takes.
@functools.lru_cache(maxsize=1024)
def _is_name(text: str, allow_spaces: bool) -> bool:
    return (allow_spaces or " " not in text) and is_given_name(_TECHNICAL_MARKS.sub("_", text))


def _checked_call(call: ToolActivity) -> ToolActivity:
    """Return a call without any agent or error type that is not spelt like a name."""
    if call.agent is None and call.error_type is None:
        return call
    return copy_with(call, {"agent": _checked_agent(call.agent), "error_type": _checked(call.error_type)})


def _checked_agent(name: str | None) -> str | None:
    """Return a sub-agent's name, or `agent` if that cannot be shown. None stays, as it means the run's own agent."""
    return name if name is None or is_given_name(name) else "agent"


def _checked_conversation(conversation: Conversation, own_agent: str) -> Conversation:
    """Return a conversation whose names were checked like all other structure, as no redactor looks at them."""
    history = [copy_with(each, {"tool_calls": _checked_requests(each.tool_calls)}) for each in conversation.history]
    turns = []
    for turn in conversation.turns:
        names = {
            "agent": own_agent if turn.agent == own_agent else _checked_agent(turn.agent),
            "tool_calls": _checked_requests(turn.tool_calls),
            "finish_reason": _checked(turn.finish_reason),
            "error_type": _checked(turn.error_type),
        }
        turns.append(copy_with(turn, names))
    return copy_with(conversation, {"history": tuple(history), "turns": tuple(turns)})


def _checked_requests(calls: tuple[ToolCall, ...]) -> tuple[ToolCall, ...]:
    return tuple(call if is_given_name(call.name) else copy_with(call, {"name": "tool"}) for call in calls)
