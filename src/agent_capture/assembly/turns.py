"""One model turn, read from its span as that ends."""

from __future__ import annotations

from typing import Any, NamedTuple

from agent_capture.assembly.call_tree import Call
from agent_capture.assembly.errors import span_ending
from agent_capture.assembly.status import recorded_finish_reason
from agent_capture.core.json_values import json_safe
from agent_capture.core.step import Step
from agent_capture.readers.base import first, in_events
from agent_capture.readers.payloads import Decoder
from agent_capture.readers.registry import Registry, registered

# What a model request holds besides its messages.
_REQUEST_KEYS = {
    "system_instructions": ("gen_ai.system_instructions",),
    "tools": ("gen_ai.tool.definitions",),
    "parameters": ("llm.invocation_parameters", "langfuse.observation.model.parameters"),
}


class TurnContent(NamedTuple):
    request: Any
    """JSON-safe. None if the instrumentation recorded no request."""
    response: Any
    finish_reason: str | None
    reasoning_content: str | None


def is_model_turn(step: Step, registry: Registry | None = None) -> bool:
    """Whether `step` is a request to a model. An open span may not have said yet, and two nested spans may both be."""
    return (registry or registered()).reader_for(step).kind(step) == "model"


def agent_name(step: Step, registry: Registry | None = None) -> str:
    """The agent that `step` is, or says that it works for. Else ""."""
    return (registry or registered()).reader_for(step).agent_name(step)


def has_completed(step: Step, registry: Registry | None = None) -> bool:
    """Return whether an ended span neither failed, nor was cancelled or paused."""
    registry = registry or registered()
    return span_ending(registry.reader_for(step), step, registry) == "completed"


def turn_content(step: Step, registry: Registry | None = None) -> TurnContent:
    """What an ended model span, or its log records, hold of the turn."""
    reader, decode = (registry or registered()).reader_for(step), Decoder()
    request = _body(reader.input(step, decode))
    if request is not None:
        extras = {"model": reader.model_name(step)}
        for name, keys in _REQUEST_KEYS.items():
            extras[name] = decode(first(step.attributes, keys) or next(iter(in_events(step, keys)), None))
        request = {name: value for name, value in extras.items() if value} | request
    turn = Call("model", reader, step, ((reader, step),))
    reasoning = "\n".join(turn.reply(decode).reasoning)
    response = _body(reader.output(step, decode))
    return TurnContent(
        json_safe(request), json_safe(response), recorded_finish_reason(turn, decode) or None, reasoning or None
    )


def _body(value: Any) -> dict[str, Any] | None:
    if not value:
        return None
    return value if isinstance(value, dict) else {"text" if isinstance(value, str) else "messages": value}
