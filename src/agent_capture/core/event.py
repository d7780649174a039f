"""What a rule sees: one finished agent run, in memory only."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from agent_capture.core.json_values import as_text, json_safe


@dataclass(frozen=True)
class ToolActivity:
    """One tool call. A call that raised has its error text as `result`."""

    name: str
    arguments: Any = field(default=None, repr=False)
    result: Any = field(default=None, repr=False)
    error: bool = False

    def to_json(self) -> dict[str, Any]:
        return {
            "name": as_text(self.name),
            "arguments": json_safe(self.arguments),
            "result": json_safe(self.result),
            "error": bool(self.error),
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> ToolActivity:
        if not isinstance(data, Mapping) or not isinstance(data.get("name"), str):
            raise ValueError("a tool call must be an object with a 'name'")
        return cls(data["name"], data.get("arguments"), data.get("result"), bool(data.get("error")))


@dataclass(frozen=True)
class CaptureEvent:
    """A finished run with its raw content. `user_id`, `session_id` and `metadata` never reach a record."""

    agent_name: str
    invocation_id: str
    session_id: str = field(repr=False)
    user_id: str = field(repr=False)
    transport: str | None
    status: str
    """`completed`, `failed`, `cancelled`, `interrupted` or `abandoned`."""
    input_text: str = field(repr=False)
    output_text: str = field(repr=False)
    tool_calls: tuple[ToolActivity, ...] = ()
    error_type: str | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict, repr=False)

    @property
    def failed(self) -> bool:
        return self.status == "failed"

    @property
    def tool_error(self) -> bool:
        return any(call.error for call in self.tool_calls)
