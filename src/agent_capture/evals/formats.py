"""The dataset formats of eval tools. To add one, write a function from a record to a case and list it in `FORMATS`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from agent_capture.core.conversation import Message, ToolCall
from agent_capture.core.event import ToolActivity
from agent_capture.core.json_values import clean_text
from agent_capture.evals import history
from agent_capture.evals.writing import Json
from agent_capture.stores.entries import Entry


class Format(NamedTuple):
    """A tool's dataset file."""

    case: Callable[[Entry, bool], Json]
    """Takes a record, and whether what the agent did is to be the expected behaviour."""
    empty: Callable[[Path], Json | list[Any] | None]
    """A file at this path with no case in it. None means JSON Lines."""
    case_key: str
    """A key that each case has."""
    id_key: str | None = None
    """Where a case has its record's id."""
    list_key: str | None = None
    """Where the file's object has its cases."""
    warning: str | None = None
    """What the tool's usual scorer makes of a case with no expected answer."""


def _pydantic_evals_case(record: Entry, with_expected: bool) -> Json:
    case: Json = {"name": record.id, "inputs": record.input_text}
    earlier = _history(record)
    if earlier:
        # The arguments of `Agent.run`.
        case["inputs"] = {"user_prompt": record.input_text, "message_history": history.pydantic_ai_messages(earlier)}
    if with_expected:
        case["expected_output"] = record.output_text
    return {**case, "metadata": _metadata(record)}


def _inspect_case(record: Entry, with_expected: bool) -> Json:
    case: Json = {"id": record.id, "input": record.input_text}
    if _history(record):
        case["input"] = history.inspect_messages(_up_to_input(record))
    if with_expected:
        case["target"] = record.output_text
    return {**case, "metadata": _metadata(record)}


def _openai_case(record: Entry, with_expected: bool) -> Json:
    messages = _up_to_input(record)
    if with_expected:
        messages += _replies(record, [call for call in record.tool_calls if call.agent is None])
    return {"messages": history.openai_messages(messages)}


def _adk_case(record: Entry, with_expected: bool) -> Json:
    messages = _up_to_input(record)
    if with_expected:
        messages += _replies(record, _calls_that_adk_sees(record))
    invocations = [_adk_invocation(question, replies) for question, *replies in _exchanges(messages)]
    invocations[-1]["invocation_id"] = record.invocation_id
    return {"eval_id": record.id, "conversation": invocations, "metadata": _metadata(record)}


def _calls_that_adk_sees(record: Entry) -> Iterator[ToolActivity]:
    """The agent's own calls, and those of an agent that it transferred to. An agent that is a tool hides its calls."""
    in_charge: list[str | None] = [None]
    for call in record.tool_calls:
        if call.agent in in_charge:
            yield call
            if call.name == "transfer_to_agent" and isinstance(call.arguments, dict):
                in_charge.append(call.arguments.get("agent_name"))


def _exchanges(messages: Sequence[Message]) -> list[list[Message]]:
    """Group each user message with the replies to it. A greeting before the first has no place in ADK's format."""
    exchanges: list[list[Message]] = []
    for message in messages:
        if message.role == "user":
            exchanges.append([message])
        elif exchanges:
            exchanges[-1].append(message)
    return exchanges


def _adk_invocation(question: Message, replies: Sequence[Message]) -> Json:
    """Return one user message and the replies to it as ADK's `Invocation`."""
    invocation: Json = {"user_content": {"role": "user", "parts": [{"text": question.text}]}}
    if replies:
        calls = [call for _, numbered in history.with_call_ids(replies) for call in numbered]
        invocation["final_response"] = {"role": "model", "parts": [{"text": replies[-1].text}]}
        invocation["intermediate_data"] = {
            "tool_uses": [history.gemini_call(id_, call) for id_, call in calls],
            "tool_responses": [history.gemini_response(id_, call) for id_, call in calls],
        }
    return invocation


def _history(record: Entry) -> Sequence[Message]:
    return record.conversation.history if record.conversation else ()


def _up_to_input(record: Entry) -> list[Message]:
    return [*_history(record), Message("user", record.input_text)]


def _replies(record: Entry, calls: Iterable[ToolActivity]) -> list[Message]:
    """A message for each of these calls, and one for the answer."""
    requests = [Message("assistant", "", (ToolCall(call.name, call.arguments, call.result),)) for call in calls]
    return [*requests, Message("assistant", record.output_text)]


def _metadata(record: Entry) -> Json:
    """Where a case came from, and what happened then."""
    metadata = {
        "agent_name": record.agent_name,
        "invocation_id": record.invocation_id,
        "captured_at": record.captured_at,
        "reasons": record.reasons,
        "status": record.status,
        "error_type": record.error_type,
        "captured_output": record.output_text,
        "tool_calls": record.tool_calls,
    }
    optional: Json = {"signals": record.signals, "issue": record.issue, "release": record.release}
    if record.conversation is not None:
        optional["instructions"] = record.conversation.instructions
        optional["documents"] = record.conversation.documents or None
    return metadata | {key: value for key, value in optional.items() if value is not None}


def _name_of(path: Path) -> str:
    return clean_text(path.name.partition(".")[0]).strip("-") or "captures"


def _empty_adk_set(path: Path) -> Json:
    name = _name_of(path)
    # ADK takes letters, digits and underscores in an id.
    return {"eval_set_id": re.sub(r"[^A-Za-z0-9]", "_", name), "name": name, "eval_cases": []}


def _empty_inspect_dataset(path: Path) -> list[Any] | None:
    """Return an empty list for a `.json` file, or else None for JSON Lines. Inspect goes by the suffix."""
    return [] if path.suffix.lower() == ".json" else None


FORMATS = {
    "pydantic-evals": Format(
        _pydantic_evals_case,
        lambda path: {"name": _name_of(path), "cases": []},
        case_key="inputs",
        id_key="name",
        list_key="cases",
        warning="no expected_output, and EqualsExpected fails no such case",
    ),
    "adk": Format(
        _adk_case,
        _empty_adk_set,
        case_key="eval_id",
        id_key="eval_id",
        list_key="eval_cases",
        warning="no trajectory, and ADK's IN_ORDER and ANY_ORDER matches pass any run then",
    ),
    "inspect": Format(
        _inspect_case,
        _empty_inspect_dataset,
        case_key="input",
        id_key="id",
        warning="no target, and Inspect's includes() and match() pass any answer then",
    ),
    "openai": Format(_openai_case, lambda path: None, case_key="messages"),
}
