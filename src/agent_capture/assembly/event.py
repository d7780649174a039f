"""A finished run as a `CaptureEvent`."""

from __future__ import annotations

from typing import Any, NamedTuple

from agent_capture.assembly.turns import _json, is_model_turn
from agent_capture.model.event import CaptureEvent, ToolActivity
from agent_capture.model.limits import Limits
from agent_capture.model.step import Run


class Usage(NamedTuple):
    duration_ms: float
    model_turns: int
    input_tokens: int | None
    output_tokens: int | None


class RunEvent(CaptureEvent):
    tool_outline: tuple[ToolActivity, ...]
    usage: Usage
    error_message: str
    has_content: bool


def _text(values: list[Any], role: str) -> str:
    for value in values:
        messages = _json(value)
        for message in reversed(messages) if isinstance(messages, list) else ():
            texts = [p["content"] for p in message.get("parts", ()) if p.get("type") == "text"]
            if message.get("role") == role and texts:
                return "\n".join(texts)
    return ""


def read_event(run: Run, limits: Limits) -> RunEvent:
    root, span = run.root.attributes, run.root.span
    turns = [step.attributes for step in run.steps if is_model_turn(step)]
    error = next((event.attributes for event in span.events if event.name == "exception"), None) or {}
    status = "abandoned" if run.abandoned else "completed" if span.status.is_ok else "failed"
    if status == "completed" and run.root.raised:
        status = "cancelled"
    calls = tuple(
        ToolActivity(
            step.attributes.get("gen_ai.tool.name", ""),
            _json(step.attributes.get("gen_ai.tool.call.arguments")),
            _json(step.attributes.get("gen_ai.tool.call.result")),
            not step.span.status.is_ok,
        )
        for step in run.steps
        if step.attributes.get("gen_ai.operation.name") == "execute_tool"
    )
    usage = Usage(
        (run.end_time - (span.start_time or 0)) / 1e6,
        len(turns),
        sum(turn.get("gen_ai.usage.input_tokens", 0) for turn in turns),
        sum(turn.get("gen_ai.usage.output_tokens", 0) for turn in turns),
    )
    event = RunEvent(
        root.get("gen_ai.agent.name", ""),
        f"{span.context.trace_id:032x}-{run.root.span_id:016x}",
        root.get("gen_ai.conversation.id", ""),
        root.get("user.id", ""),
        None,
        status,
        _text([each.get("gen_ai.input.messages") for each in (root, *turns)], "user"),
        _text([each.get("gen_ai.output.messages") for each in (root, *turns[::-1])], "assistant"),
        calls,
        str(error.get("exception.type") or root.get("error.type") or "").rpartition(".")[2] or None,
        usage._asdict(),
    )
    outline = tuple(ToolActivity(call.name, error=call.error) for call in calls)
    message = error.get("exception.message", "")
    vars(event).update(tool_outline=outline, usage=usage, error_message=message, has_content=bool(event.input_text))
    return event
