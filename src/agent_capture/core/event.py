"""What a rule sees: one finished agent run, in memory only."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from agent_capture.core import fields
from agent_capture.core.conversation import Conversation
from agent_capture.core.fields import ANY, BOOLEAN, TEXT, content, structure

STATUSES = ("completed", "failed", "cancelled", "interrupted", "abandoned")
UNSUCCESSFUL = ("failed", "cancelled", "abandoned")
"""A pause for approval, `interrupted`, is no fault."""
SIGNALS = ("tool_error", "tool_loop", "cut_answer", "empty_answer", "refusal")
"""The faults that need no exception."""


@dataclass(frozen=True)
class ToolActivity:
    """One tool call. A call that raised has its error text as `result`."""

    _NOUN: ClassVar[str] = "tool call"

    name: str = structure(TEXT)
    arguments: Any = content(ANY, None, always=True)
    result: Any = content(ANY, None, always=True)
    error: bool = structure(BOOLEAN, False, always=True)
    agent: str | None = structure(TEXT, None)
    """The sub-agent that made the call. None for the run's own agent."""
    error_type: str | None = structure(TEXT, None)
    """The class that the call raised."""

    def to_json(self) -> dict[str, Any]:
        return fields.write(self, with_content=True)

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> ToolActivity:
        return fields.read(cls, data, with_content=True)


@dataclass(frozen=True)
class CaptureEvent:
    """A finished run with its raw content. `user_id`, `session_id` and `metadata` never reach a record as they are."""

    agent_name: str
    invocation_id: str
    session_id: str = field(repr=False)
    user_id: str = field(repr=False)
    transport: str | None
    status: str
    """One of `STATUSES`."""
    input_text: str = field(repr=False)
    output_text: str = field(repr=False)
    tool_calls: tuple[ToolActivity, ...] = ()
    error_type: str | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict, repr=False)
    signals: tuple[str, ...] = ()
    """Some of `SIGNALS`, in that order."""
    conversation: Conversation | None = field(default=None, repr=False)
    history_length: int | None = None
    """The number of user messages before the new one. None where the telemetry does not say."""
    finish_reason: str | None = None
    """Of the last model call, in the words of the GenAI conventions."""
    error_site: str | None = None
    """`module:function` of the innermost frame of the application's own code."""
    service: str | None = None
    release: str | None = None

    @property
    def failed(self) -> bool:
        return self.status == "failed"

    @property
    def unsuccessful(self) -> bool:
        return self.status in UNSUCCESSFUL

    @property
    def tool_error(self) -> bool:
        return any(call.error for call in self.tool_calls)
