"""Answers to model calls, from the original run's turns."""

from __future__ import annotations

import re
import sys
import threading
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from agent_capture.core.conversation import Turn
from agent_capture.evals.case_file import CaseError
from agent_capture.evals.replay import replies
from agent_capture.evals.replay.tools import RecordedTools, Refuse
from agent_capture.evals.writing import Json, encode

if TYPE_CHECKING:
    from agent_capture.evals.cases import AgentCase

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
        api = replies.api_of(request.url.path, body)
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
        if is_final_answer and "refusal" in (self._original.signals or ()) and turn.finish_reason != "content_filter":
            return replace(turn, finish_reason="refusal")
        return turn

    def _skip_sub_agent(self) -> None:
        """A tool was answered from the case. If it ran a sub-agent in the original, that agent's turns are not due."""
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
    if re.fullmatch(r"[45]\d\d", error_type):
        return int(error_type)
    for status, names in _STATUSES.items():
        if re.search(names, error_type):
            return status
    return 500
