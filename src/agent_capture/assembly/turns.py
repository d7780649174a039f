"""One model turn, read from its span as that ends."""

from __future__ import annotations

from typing import Any, NamedTuple

import jiter

from agent_capture.model.step import Step


class TurnContent(NamedTuple):
    request: Any
    """JSON-safe. None if the instrumentation recorded no request."""
    response: Any
    finish_reason: str | None
    reasoning_content: str | None


def is_model_turn(step: Step) -> bool:
    """Whether `step` is a request to a model. An open span may not have said yet, and two nested spans may both be."""
    return step.attributes.get("gen_ai.operation.name") in ("chat", "generate_content", "text_completion")


def agent_name(step: Step) -> str:
    """The agent that `step` is, or says that it works for. Else ""."""
    return str(step.attributes.get("gen_ai.agent.name", ""))


def turn_content(step: Step) -> TurnContent:
    """What an ended model span, or its log records, hold of the turn."""
    request, response = (_json(step.attributes.get(f"gen_ai.{side}.messages")) for side in ("input", "output"))
    reasons = step.attributes.get("gen_ai.response.finish_reasons") or (None,)
    return TurnContent(request and {"messages": request}, response and {"messages": response}, reasons[0], None)


def _json(value: Any) -> Any:
    try:
        return jiter.from_json(value.encode()) if isinstance(value, str) else value
    except ValueError:
        return value
