"""The file formats of eval tools. To add one, write a function from a record to a case and list it in `FORMATS`."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from agent_capture.core.json_values import clean_text, json_text
from agent_capture.stores.sources import Entry

Json = dict[str, Any]


class Format(NamedTuple):
    case: Callable[[Entry, bool], Json]
    """Takes a record, and whether what the agent did is to be the expected behaviour."""
    document: Callable[[Path], Any]
    """What the file at this path holds around its cases, which go into the last list. None means JSON Lines."""


def _pydantic_evals_case(record: Entry, expected: bool) -> Json:
    answer = {"expected_output": record.output_text} if expected else {}
    return {"name": record.id, "inputs": record.input_text, **answer, "metadata": _metadata(record)}


def _inspect_case(record: Entry, expected: bool) -> Json:
    answer = {"target": record.output_text} if expected else {}
    return {"id": record.id, "input": record.input_text, **answer, "metadata": _metadata(record)}


def _adk_case(record: Entry, expected: bool) -> Json:
    turn: Json = {
        "invocation_id": record.invocation_id,
        "user_content": {"role": "user", "parts": [{"text": record.input_text}]},
    }
    if expected:
        calls = [({"id": f"call_{n}", "name": call.name}, call) for n, call in enumerate(record.tool_calls, 1)]
        turn["final_response"] = {"role": "model", "parts": [{"text": record.output_text}]}
        turn["intermediate_data"] = {
            "tool_uses": [{**names, "args": _as_object(call.arguments, "input")} for names, call in calls],
            "tool_responses": [{**names, "response": _as_object(call.result, "result")} for names, call in calls],
        }
    return {"eval_id": record.id, "conversation": [turn], "metadata": _metadata(record)}


def _adk_document(path: Path) -> Json:
    name = _name_of(path)
    # ADK takes letters, digits and underscores in an id.
    return {"eval_set_id": re.sub(r"[^A-Za-z0-9]", "_", name), "name": name, "eval_cases": []}


def _openai_case(record: Entry, expected: bool) -> Json:
    messages: list[Json] = [{"role": "user", "content": record.input_text}]
    if expected:
        for number, call in enumerate(record.tool_calls, 1):
            function = {"name": call.name, "arguments": json_text(_as_object(call.arguments, "input"))}
            request = {"id": f"call_{number}", "type": "function", "function": function}
            result = call.result if isinstance(call.result, str) else json_text(call.result)
            messages.append({"role": "assistant", "content": None, "tool_calls": [request]})
            messages.append({"role": "tool", "tool_call_id": request["id"], "content": result})
        messages.append({"role": "assistant", "content": record.output_text})
    return {"messages": messages}


def _metadata(record: Entry) -> Json:
    """Where a case came from, and what happened then."""
    return {
        "agent_name": record.agent_name,
        "invocation_id": record.invocation_id,
        "captured_at": record.captured_at,
        "reasons": record.reasons,
        "status": record.status,
        "error_type": record.error_type,
        "captured_output": record.output_text,
        "tool_calls": record.tool_calls,
    }


def _name_of(path: Path) -> str:
    return clean_text(path.name.partition(".")[0]).strip("-") or "captures"


def _as_object(value: Any, key: str) -> Json:
    return value if isinstance(value, dict) else {} if value is None else {key: value}


FORMATS = {
    "pydantic-evals": Format(_pydantic_evals_case, lambda path: {"name": _name_of(path), "cases": []}),
    "adk": Format(_adk_case, _adk_document),
    # Inspect picks its reader by the file's suffix.
    "inspect": Format(_inspect_case, lambda path: [] if path.suffix.lower() == ".json" else None),
    "openai": Format(_openai_case, lambda path: None),
}
