"""One model call, read from its span alone, for debug capture."""

from __future__ import annotations

from typing import Any, NamedTuple

from agent_capture.assembly.call_tree import Call
from agent_capture.assembly.errors import span_ending
from agent_capture.assembly.status import recorded_finish_reason
from agent_capture.core.json_values import json_safe
from agent_capture.core.step import Step
from agent_capture.readers.base import first, in_events, model_of
from agent_capture.readers.payloads import Decoder
from agent_capture.readers.registry import Registry

_TOOL_KEYS = ("gen_ai.tool.definitions",)
_PARAMETER_KEYS = ("llm.invocation_parameters", "langfuse.observation.model.parameters")


class TurnContent(NamedTuple):
    """What a model span holds. The bodies are JSON-safe, and None where the instrumentation recorded none."""

    request: Any
    response: Any
    finish_reason: str | None
    reasoning_content: str | None


def has_completed(step: Step, registry: Registry) -> bool:
    """Return whether an ended span neither failed, nor was cancelled or paused."""
    return span_ending(registry.reader_for(step), step, registry) == "completed"


def turn_content(step: Step, registry: Registry) -> TurnContent:
    """Return what an ended model span, or its log records, hold of the call."""
    reader, decode = registry.reader_for(step), Decoder()
    turn = Call("model", reader, step, ((reader, step),))
    request = _body(turn.input(decode))
    if request is not None:
        settings = {
            "model": model_of(reader, step),
            "system_instructions": decode(_recorded(step, reader.instruction_keys)),
            "tools": decode(_recorded(step, _TOOL_KEYS)),
            "parameters": decode(_recorded(step, _PARAMETER_KEYS)),
        }
        request = {name: value for name, value in settings.items() if value} | request
    return TurnContent(
        request=json_safe(request),
        response=json_safe(_body(turn.output(decode))),
        finish_reason=recorded_finish_reason(turn, decode) or None,
        reasoning_content="\n".join(turn.reply(decode).reasoning) or None,
    )


def _recorded(step: Step, keys: tuple[str, ...]) -> Any:
    return first(step.attributes, keys) or next(iter(in_events(step, keys)), None)


def _body(value: Any) -> dict[str, Any] | None:
    if not value:
        return None
    if isinstance(value, dict):
        return value
    return {"text": value} if isinstance(value, str) else {"messages": value}
