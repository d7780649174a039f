"""Answers to model calls, from the original run's turns, in the wire format of each model API."""

from __future__ import annotations

import re
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from agent_capture.core.conversation import ToolCall, Turn
from agent_capture.core.json_values import as_text
from agent_capture.evals.cases import AgentCase, CaseError
from agent_capture.evals.history import arguments_object
from agent_capture.evals.replay.tools import RecordedTools, Refuse
from agent_capture.evals.writing import Json, encode

_OTHER_MODEL_PATHS = re.compile(
    r"(:(stream)?generateContent|:(stream)?rawPredict|/converse(-stream)?|/api/chat)$", re.I
)
# A record has the class of a model's error. Clients and frameworks name their classes after the HTTP status.
_STATUSES = {
    400: "BadRequest|InvalidRequest|RequestRejected|ContextWindow|ContextOverflow|ContentPolicy",
    401: "Authentication",
    403: "PermissionDenied",
    404: "NotFound",
    409: "Conflict",
    413: "TooLarge",
    422: "Unprocessable",
    429: "RateLimit|Quota",
    503: "Unavailable",
    529: "Overloaded",
}
# What frameworks raise when an answer is empty, or is not of the agent's output type.
_UNUSABLE_ANSWER_ERRORS = frozenset(
    {
        "ModelBehaviorError",
        "ModelEmptyResponseError",
        "OutputParserException",
        "OutputRetriesExceeded",
        "StructuredOutputValidationError",
        "UnexpectedModelBehavior",
    }
)
_ANTHROPIC_STOP_REASONS = {"length": "max_tokens", "content_filter": "refusal", "refusal": "refusal"}
_INCOMPLETE_REASONS = {"length": "max_output_tokens", "content_filter": "content_filter"}
# Clients take a time of 0 for a missing one.
_CREATED = 1


class RecordedModel:
    """The model of one replay. It gives the original's turns in order, whatever it is asked."""

    def __init__(self, case: AgentCase, refuse: Refuse) -> None:
        if not case.conversation.turns:
            raise CaseError(f'model="recorded" needs the replies that conversation=True keeps: {case.path} has none')
        self.requests = 0
        self.ran_out = False
        """It was asked for more turns than the original had."""
        self.gave_error = False
        self._original = case.record
        self._turns = list(case.conversation.turns)
        self._refuse = refuse
        self._last = Turn()
        self._tool_answers = 0
        self._lock = threading.Lock()

    def respond(self, request: Any, body: Json, tools: RecordedTools | None) -> Any:
        """Return the response to a model call, in the types of the request's own httpx. None for any other request."""
        api = _api_of(request.url.path, body)
        if api is None:
            if _OTHER_MODEL_PATHS.search(request.url.path):
                raise self._refuse(f'model="recorded" cannot answer in the format of {request.url.path}')
            return None
        httpx = sys.modules[type(request).__module__.partition(".")[0]]
        with self._lock:
            self.requests += 1
            # A client's own retries were one turn in the original.
            if request.headers.get("x-stainless-retry-count", "0") == "0":
                self._last = self._next_turn(tools)
            turn = self._last
        if turn.error_type is not None:
            self.gave_error = True
            return _error_response(httpx, request, turn.error_type)
        model = str(body.get("model"))
        if body.get("stream"):
            media_type, content = "text/event-stream", api.stream(turn, model, self.requests)
        else:
            media_type, content = "application/json", encode(api.whole(turn, model, self.requests))
        return httpx.Response(200, headers={"content-type": media_type}, content=content, request=request)

    def has_caused(self, error_type: str | None) -> bool:
        """Whether an error of this class only means that the framework wanted more than our empty answer."""
        return self.ran_out and (error_type or "").rpartition(".")[2] in _UNUSABLE_ANSWER_ERRORS

    def _next_turn(self, tools: RecordedTools | None) -> Turn:
        """Take the original's next turn, or make an empty answer if none is left."""
        if tools is not None and tools.answered.total() > self._tool_answers:
            self._tool_answers = tools.answered.total()
            self._skip_sub_agent()
        if not self._turns:
            # Pydantic AI asks again after an answer with no text at all, and takes a space.
            text = " " if self.ran_out else ""
            self.ran_out = True
            return Turn(text=text, finish_reason="stop")
        turn = self._turns.pop(0)
        is_final_answer = not self._turns and not turn.tool_calls
        was_refusal = "refusal" in (self._original.signals or ())
        if is_final_answer and was_refusal and turn.finish_reason != "content_filter":
            return replace(turn, finish_reason="refusal")
        return turn

    def _skip_sub_agent(self) -> None:
        """Drop the turns of any sub-agent that a tool ran in the original, now that the case has answered for it."""
        for position, turn in enumerate(self._turns):
            if turn.agent == self._last.agent:
                del self._turns[:position]
                return


def _error_response(httpx: Any, request: Any, error_type: str) -> Any:
    """Return the response, or raise the transport error, from which a client makes an error of this class."""
    message = f"The recorded model call failed with {error_type}."
    if "Timeout" in error_type:
        raise httpx.ReadTimeout(message, request=request)
    if "Connect" in error_type:
        raise httpx.ConnectError(message, request=request)
    status = _status_of(error_type)
    # OpenAI's clients and Anthropic's both read this form.
    error = {"type": "error", "error": {"type": "recorded_error", "message": message}}
    if re.search("ContextWindow|ContextOverflow", error_type):
        error["error"] = {"code": "context_length_exceeded", "message": f"{message} The prompt is too long."}
    return httpx.Response(status, headers={"x-should-retry": "false"}, json=error, request=request)


def _status_of(error_type: str) -> int:
    """Return the HTTP status that an error's class stands for, or else 500."""
    if re.fullmatch(r"[45]\d\d", error_type):
        return int(error_type)
    for status, names in _STATUSES.items():
        if re.search(names, error_type):
            return status
    return 500


class _Api(NamedTuple):
    """Writes a turn in one API's format, whole or as a stream of server-sent events.

    Each function takes a turn, the model's name, and a number that makes the reply's ids unique.
    """

    whole: Callable[[Turn, str, int], Json]
    stream: Callable[[Turn, str, int], bytes]


def _api_of(path: str, body: Json) -> _Api | None:
    """The API that a request is for, or None if it is no model call that we can answer."""
    if path.endswith("/chat/completions") and "messages" in body:
        return _Api(_chat_completion, _chat_stream)
    if path.endswith("/responses") and {"model", "prompt"} & set(body):
        return _Api(_response, _response_stream)
    if path.endswith("/messages") and "model" in body and "messages" in body:
        return _Api(_anthropic_message, _anthropic_stream)
    return None


def _numbered_calls(turn: Turn, number: int) -> Iterator[tuple[str, ToolCall]]:
    for position, call in enumerate(turn.tool_calls):
        yield f"call_recorded_{number}_{position}", call


def _arguments_text(call: ToolCall) -> str:
    """Return a call's arguments as text. Those that were no valid JSON stay as the model wrote them."""
    return as_text(call.arguments) or "{}"


def _named_events(events: Iterable[Json]) -> bytes:
    """Encode server-sent events, each under the name of its `type`."""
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
    """Yield the stream's events for one output item: a function call, or a message with one part."""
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
