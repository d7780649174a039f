"""What is kept of a run, and its two stored forms: a JSON object and a log body."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from agent_capture.core import fields
from agent_capture.core.conversation import Conversation
from agent_capture.core.event import STATUSES, ToolActivity
from agent_capture.core.fields import BOOLEAN, INTEGER, NUMBER, SCALARS, TEXT, TEXTS, constrained, many, one, structure

CAPTURE_SCHEMA_VERSION = 1
RECORD_EVENT_NAME = "agent_capture.record"
RECORD_SCOPE_NAME = "agent_capture"

_CONTENT_STATES = ("omitted", "redacted")


def _hex(digits: int) -> fields.Shape:
    return constrained(TEXT, pattern=f"^[0-9a-f]{{{digits}}}$")


@dataclass(frozen=True)
class CaptureRecord:
    """A kept run. It is written with content only when `content` is `"redacted"`.

    The declarations below are the one table of record fields. A new field goes at the end, with the default None,
    which means unknown, and a `source`, which reads its value from the run's event or from `event.steps`.
    `pipeline/building.py` fills those that have no source, as they depend on the settings or on other fields.
    """

    _NOUN: ClassVar[str] = "record"
    # These come first in the JSON, so that a line shows what it is before its long texts begin.
    _LEADING_KEYS: ClassVar[tuple[str, ...]] = (
        "schemaVersion", "id", "capturedAt", "agentName", "invocationId", "reasons", "status", "errorType"
    )  # fmt: skip

    id: str = structure(_hex(32))
    captured_at: str = structure(constrained(TEXT, format="date-time"))
    agent_name: str = structure(TEXT)
    invocation_id: str = structure(constrained(TEXT, pattern="^[0-9a-f]{32}-[0-9a-f]{16}$"))
    reasons: tuple[str, ...] = structure(TEXTS, if_absent=())
    status: str = structure(constrained(TEXT, enum=list(STATUSES)), if_absent="completed")
    input_text: str = fields.content(TEXT, source=lambda event: event.input_text)
    output_text: str = fields.content(TEXT, late=True)
    tool_calls: tuple[ToolActivity, ...] = structure(many(ToolActivity), (), always=True)
    error_type: str | None = structure(TEXT, None, source=lambda event: event.error_type, always=True)
    content: Literal["omitted", "redacted"] = structure(
        constrained(TEXT, enum=list(_CONTENT_STATES)), "omitted", always=True
    )
    """`"redacted"` says that a redactor ran. It is no guarantee about personal data."""
    schema_version: int = structure(
        constrained(INTEGER, const=CAPTURE_SCHEMA_VERSION), CAPTURE_SCHEMA_VERSION, always=True
    )
    truncated: bool = structure(BOOLEAN, False)
    service: str | None = structure(TEXT, None, source=lambda event: event.service)
    release: str | None = structure(TEXT, None, source=lambda event: event.release)
    duration_ms: float | None = structure(NUMBER, None, source=lambda event: event.usage.duration_ms)
    input_tokens: int | None = structure(INTEGER, None, source=lambda event: event.usage.input_tokens)
    output_tokens: int | None = structure(INTEGER, None, source=lambda event: event.usage.output_tokens)
    models: tuple[str, ...] | None = structure(TEXTS, None, source=lambda event: event.usage.models or None)
    finish_reason: str | None = structure(TEXT, None, source=lambda event: event.finish_reason)
    signals: tuple[str, ...] | None = structure(TEXTS, None, source=lambda event: event.signals)
    issue: str | None = structure(_hex(12), None)
    error_site: str | None = structure(TEXT, None, source=lambda event: event.error_site)
    labels: Mapping[str, str | int | float | bool] | None = structure(SCALARS, None)
    user_hash: str | None = structure(_hex(16), None)
    session_hash: str | None = structure(_hex(16), None)
    history_length: int | None = structure(INTEGER, None, source=lambda event: event.history_length, needs_content=True)
    conversation: Conversation | None = fields.content(one(Conversation), None, late=True)

    def to_json(self) -> dict[str, Any]:
        """A JSON-safe dict. Structure only unless `content == "redacted"`, whatever this object holds."""
        return self._write(as_log_body=False)

    def to_log_body(self) -> dict[str, Any]:
        """`to_json()` with tool arguments, results and the conversation as JSON text, so that its shape is fixed."""
        return self._write(as_log_body=True)

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> CaptureRecord:
        """Read `to_json()`'s form. Raises `ValueError`, naming the field, for anything else."""
        return fields.read(cls, data, _is_marked_redacted(data))

    @classmethod
    def from_log_body(cls, body: Mapping[str, Any]) -> CaptureRecord:
        """Read the body of an `agent_capture.record` log record."""
        return fields.read(cls, body, _is_marked_redacted(body), as_log_body=True)

    def _write(self, as_log_body: bool) -> dict[str, Any]:
        with_content = self.content == "redacted"
        data = fields.write(self, with_content, as_log_body)
        if not with_content:
            data["content"] = "omitted"
        return data


def _is_marked_redacted(data: object) -> bool:
    """Whether a stored record's content may be read. Raises `ValueError` for a record of an unknown kind."""
    if not isinstance(data, Mapping):
        return False
    version = data.get("schemaVersion")
    if isinstance(version, int) and not 1 <= version <= CAPTURE_SCHEMA_VERSION:
        raise ValueError(f"schemaVersion {version} is unknown: this release reads up to {CAPTURE_SCHEMA_VERSION}")
    state = data.get("content", "omitted")
    if state not in _CONTENT_STATES:
        raise ValueError("'content' must be 'omitted' or 'redacted'")
    return bool(state == "redacted")


def default_redactor(record: CaptureRecord) -> CaptureRecord:
    """Keep the structure only: empty texts, no conversation, and tool calls without arguments or results."""
    return fields.copy_with(fields.without_content(record), {"content": "omitted"})


def redact_text(value: str) -> str:
    """Omit a text. This always returns `""`: it does not guess at what is sensitive."""
    return ""


def record_schema() -> dict[str, Any]:
    """The JSON Schema of a record, as in `docs/record.schema.json`."""
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"CaptureRecord, version {CAPTURE_SCHEMA_VERSION}",
        "description": "What CaptureRecord.to_json() writes. An absent key means unknown. "
        "A log body is the same, with arguments, result and conversation as JSON text.",
        **fields.json_schema(CaptureRecord),
        "if": {"properties": {"content": {"const": "omitted"}}},
        "then": fields.structure_only_schema(CaptureRecord),
    }
