"""What is kept of a run, and its two stored forms: a JSON object and a log body."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import msgspec

from agent_capture.core.event import ToolActivity
from agent_capture.core.json_values import as_text, json_text

CAPTURE_SCHEMA_VERSION = 1
RECORD_EVENT_NAME = "agent_capture.record"
RECORD_SCOPE_NAME = "agent_capture"

_REQUIRED: Any = object()


@dataclass(frozen=True)
class CaptureRecord:
    """A kept run. It is written with content only when `content` is `"redacted"`."""

    id: str
    captured_at: str
    agent_name: str
    invocation_id: str
    reasons: tuple[str, ...]
    status: str
    input_text: str = field(repr=False)
    output_text: str = field(repr=False)
    tool_calls: tuple[ToolActivity, ...] = ()
    error_type: str | None = None
    content: Literal["omitted", "redacted"] = "omitted"
    """`"redacted"` says that a redactor ran. It is no guarantee about personal data."""
    schema_version: int = CAPTURE_SCHEMA_VERSION
    truncated: bool = False

    def to_json(self) -> dict[str, Any]:
        """A JSON-safe dict. Structure only unless `content == "redacted"`, whatever this object holds."""
        redacted = self.content == "redacted"
        data = {
            "schemaVersion": self.schema_version,
            "id": as_text(self.id),
            "capturedAt": as_text(self.captured_at),
            "agentName": as_text(self.agent_name),
            "invocationId": as_text(self.invocation_id),
            "reasons": [*map(as_text, self.reasons)],
            "status": as_text(self.status),
            "errorType": None if self.error_type is None else as_text(self.error_type),
            "inputText": as_text(self.input_text) if redacted else "",
            "outputText": as_text(self.output_text) if redacted else "",
            "toolCalls": [*map(ToolActivity.to_json if redacted else _outline, self.tool_calls)],
            "content": "redacted" if redacted else "omitted",
        }
        if self.truncated:
            data["truncated"] = True
        return data

    def to_log_body(self) -> dict[str, Any]:
        """`to_json()` with tool arguments and results as JSON text, so that the body's shape is fixed."""
        body = self.to_json()
        for call in body["toolCalls"] if self.content == "redacted" else ():
            for key in ("arguments", "result"):
                if call[key] is not None:
                    call[key] = json_text(call[key])
        return body

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> CaptureRecord:
        """Read `to_json()`'s form. Raises `ValueError`, naming the field, for anything else."""
        if not isinstance(data, Mapping):
            raise ValueError(f"a record must be a JSON object, not {type(data).__name__}")
        version = _field(data, "schemaVersion", int, CAPTURE_SCHEMA_VERSION)
        if not 1 <= version <= CAPTURE_SCHEMA_VERSION:
            raise ValueError(f"schemaVersion {version} is unknown: this release reads up to {CAPTURE_SCHEMA_VERSION}")
        content = data.get("content", "omitted")
        if content not in ("omitted", "redacted"):
            raise ValueError("'content' must be 'omitted' or 'redacted'")
        record = cls(
            id=_field(data, "id", str),
            captured_at=_field(data, "capturedAt", str),
            agent_name=_field(data, "agentName", str),
            invocation_id=_field(data, "invocationId", str),
            reasons=tuple(map(str, _field(data, "reasons", (list, tuple), ()))),
            status=_field(data, "status", str, "completed"),
            input_text=_field(data, "inputText", str, ""),
            output_text=_field(data, "outputText", str, ""),
            tool_calls=tuple(map(ToolActivity.from_json, _field(data, "toolCalls", (list, tuple), ()))),
            error_type=_field(data, "errorType", str, None),
            content=content,
            schema_version=version,
            truncated=_field(data, "truncated", bool, False),
        )
        return record if content == "redacted" else default_redactor(record)

    @classmethod
    def from_log_body(cls, body: Mapping[str, Any]) -> CaptureRecord:
        """Read the body of an `agent_capture.record` log record."""
        record = cls.from_json(body)
        calls = (ToolActivity(c.name, _decoded(c.arguments), _decoded(c.result), c.error) for c in record.tool_calls)
        return replace(record, tool_calls=tuple(calls))


def default_redactor(record: CaptureRecord) -> CaptureRecord:
    """Keep the structure only: empty texts, and tool calls without arguments or results."""
    calls = tuple(map(_without_content, record.tool_calls))
    return replace(record, input_text="", output_text="", tool_calls=calls, content="omitted")


def redact_text(value: str) -> str:
    """Omit a text. This always returns `""`: it does not guess at what is sensitive."""
    return ""


def _without_content(call: ToolActivity) -> ToolActivity:
    if call.arguments is None and call.result is None:
        return call
    return ToolActivity(call.name, error=call.error)


def _outline(call: ToolActivity) -> dict[str, Any]:
    return {"name": as_text(call.name), "arguments": None, "result": None, "error": bool(call.error)}


def _decoded(text: Any) -> Any:
    if text is None:
        return None
    try:
        return msgspec.json.decode(text)
    except (TypeError, ValueError, RecursionError):
        raise ValueError("a tool call's 'arguments' and 'result' must be JSON text in a log body") from None


def _field(data: Mapping[str, Any], key: str, kind: type | tuple[type, ...], default: Any = _REQUIRED) -> Any:
    value = data.get(key)
    if value is None:
        if default is _REQUIRED:
            raise ValueError(f"the record has no {key!r}")
        return default
    if not isinstance(value, kind):
        raise ValueError(f"the record's {key!r} has the wrong type: {type(value).__name__}")
    return value
