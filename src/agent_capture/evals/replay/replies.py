"""A recorded turn in the wire format of each model API, whole and as a stream of server-sent events."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from agent_capture.core.conversation import ToolCall, Turn
from agent_capture.core.json_values import as_text
from agent_capture.evals.history import arguments_object
from agent_capture.evals.writing import Json, encode

_ANTHROPIC_STOP_REASONS = {"length": "max_tokens", "content_filter": "refusal", "refusal": "refusal"}
_INCOMPLETE_REASONS = {"length": "max_output_tokens", "content_filter": "content_filter"}
# Clients take a time of 0 for a missing one.
_CREATED = 1


class Api(NamedTuple):
    """Each function takes a turn, the model's name, and a number that makes the reply's ids unique."""

    whole: Callable[[Turn, str, int], Json]
    stream: Callable[[Turn, str, int], bytes]


def api_of(path: str, body: Json) -> Api | None:
    """The API that a request is for, or None if it is no model call that we can answer."""
    if path.endswith("/chat/completions") and "messages" in body:
        return Api(_chat_completion, _chat_stream)
    if path.endswith("/responses") and {"model", "prompt"} & set(body):
        return Api(_response, _response_stream)
    if path.endswith("/messages") and "model" in body and "messages" in body:
        return Api(_anthropic_message, _anthropic_stream)
    return None


def _numbered_calls(turn: Turn, number: int) -> Iterator[tuple[str, ToolCall]]:
    for position, call in enumerate(turn.tool_calls):
        yield f"call_recorded_{number}_{position}", call


def _arguments_text(call: ToolCall) -> str:
    """Arguments that were no valid JSON stay as the model wrote them."""
    return as_text(call.arguments) or "{}"


def _named_events(events: Iterable[Json]) -> bytes:
    return b"".join(b"event: %s\ndata: %s\n\n" % (event["type"].encode(), encode(event)) for event in events)


# OpenAI chat completions


def _chat_completion(turn: Turn, model: str, number: int) -> Json:
    message: Json = {"role": "assistant", "content": turn.text}
    finish_reason = "stop"
    if turn.finish_reason == "refusal":
        message.update(content=None, refusal=turn.text or "Refused.")
    if turn.tool_calls:
        finish_reason = "tool_calls"
        message["content"] = turn.text or None
        message["tool_calls"] = [
            {"id": id_, "type": "function", "function": {"name": call.name, "arguments": _arguments_text(call)}}
            for id_, call in _numbered_calls(turn, number)
        ]
    if turn.finish_reason in _INCOMPLETE_REASONS:
        finish_reason = str(turn.finish_reason)
    return {
        "id": f"chatcmpl-recorded-{number}",
        "object": "chat.completion",
        "created": _CREATED,
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0},
    }


def _chat_stream(turn: Turn, model: str, number: int) -> bytes:
    whole = _chat_completion(turn, model, number)
    [choice], usage = whole.pop("choices"), whole.pop("usage")
    for index, call in enumerate(choice["message"].get("tool_calls", ())):
        call["index"] = index
    endings = [
        {"choices": [{"index": 0, "delta": choice["message"], "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}], "usage": usage},
    ]
    chunks = [encode({**whole, "object": "chat.completion.chunk", **ending}) for ending in endings]
    return b"".join(b"data: %s\n\n" % chunk for chunk in [*chunks, b"[DONE]"])


# OpenAI responses


def _response(turn: Turn, model: str, number: int) -> Json:
    output: list[Json] = []
    if turn.text or not turn.tool_calls:
        part: Json = {"type": "output_text", "text": turn.text, "annotations": []}
        if turn.finish_reason == "refusal":
            part = {"type": "refusal", "refusal": turn.text or "Refused."}
        output.append({"type": "message", "id": f"msg_recorded_{number}", "role": "assistant", "content": [part]})
    for id_, call in _numbered_calls(turn, number):
        names = {"id": f"fc_{id_}", "call_id": id_, "name": call.name}
        output.append({"type": "function_call", **names, "arguments": _arguments_text(call)})
    response: Json = {
        "id": f"resp_recorded_{number}",
        "object": "response",
        "created_at": _CREATED,
        "model": model,
        "status": "completed",
        "output": [{**item, "status": "completed"} for item in output],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": 0,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": 0,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": 0,
        },
    }
    if turn.finish_reason in _INCOMPLETE_REASONS:
        response.update(status="incomplete", incomplete_details={"reason": _INCOMPLETE_REASONS[turn.finish_reason]})
    return response


def _response_stream(turn: Turn, model: str, number: int) -> bytes:
    whole = _response(turn, model, number)
    started: Json = {**whole, "status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    events: list[Json] = [{"type": "response.created", "response": started}]
    for index, item in enumerate(whole["output"]):
        events += _item_events(index, item)
    events.append({"type": f"response.{whole['status']}", "response": whole})
    return _named_events({**event, "sequence_number": position} for position, event in enumerate(events))


def _item_events(index: int, item: Json) -> Iterator[Json]:
    place: Json = {"output_index": index, "item_id": item["id"]}
    added = {"type": "response.output_item.added", "output_index": index}
    if item["type"] == "function_call":
        yield {**added, "item": {**item, "arguments": "", "status": "in_progress"}}
        yield {"type": "response.function_call_arguments.delta", **place, "delta": item["arguments"]}
        yield {"type": "response.function_call_arguments.done", **place, "arguments": item["arguments"]}
    else:
        [part] = item["content"]
        key = "refusal" if part["type"] == "refusal" else "text"
        place["content_index"] = 0
        yield {**added, "item": {**item, "content": [], "status": "in_progress"}}
        yield {"type": "response.content_part.added", **place, "part": {**part, key: ""}}
        yield {"type": f"response.{part['type']}.delta", **place, "delta": part[key], "logprobs": []}
        yield {"type": f"response.{part['type']}.done", **place, key: part[key], "logprobs": []}
        yield {"type": "response.content_part.done", **place, "part": part}
    yield {"type": "response.output_item.done", "output_index": index, "item": item}


# Anthropic messages


def _anthropic_message(turn: Turn, model: str, number: int) -> Json:
    blocks: list[Json] = []
    if turn.text or not turn.tool_calls:
        blocks.append({"type": "text", "text": turn.text})
    for id_, call in _numbered_calls(turn, number):
        blocks.append({"type": "tool_use", "id": id_, "name": call.name, "input": arguments_object(call)})
    usual_reason = "tool_use" if turn.tool_calls else "end_turn"
    return {
        "id": f"msg_recorded_{number}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": blocks,
        "stop_reason": _ANTHROPIC_STOP_REASONS.get(turn.finish_reason or "", usual_reason),
        "stop_sequence": None,
        "usage": {"input_tokens": 0, "output_tokens": 0},
    }


def _anthropic_stream(turn: Turn, model: str, number: int) -> bytes:
    whole = _anthropic_message(turn, model, number)
    events: list[Json] = [{"type": "message_start", "message": {**whole, "content": [], "stop_reason": None}}]
    for index, block in enumerate(whole["content"]):
        if block["type"] == "text":
            empty, delta = {**block, "text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            empty, delta = {**block, "input": {}}, {"type": "input_json_delta", "partial_json": as_text(block["input"])}
        events.append({"type": "content_block_start", "index": index, "content_block": empty})
        events.append({"type": "content_block_delta", "index": index, "delta": delta})
        events.append({"type": "content_block_stop", "index": index})
    ending = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
    events.append({"type": "message_delta", "delta": ending, "usage": whole["usage"]})
    events.append({"type": "message_stop"})
    return _named_events(events)
