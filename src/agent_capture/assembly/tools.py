"""A run's tool calls. What their spans lack is taken from the model's messages."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice, takewhile
from operator import attrgetter
from typing import Any

from agent_capture.assembly import outcomes
from agent_capture.assembly.call_tree import MAX_PARALLEL_CALLS, POSITION, Act, Outline
from agent_capture.assembly.matching import Parts
from agent_capture.core.event import ToolActivity
from agent_capture.core.json_values import clean_text
from agent_capture.core.names import as_name
from agent_capture.core.step import Step
from agent_capture.readers.base import UNNAMED_TOOL, Reader
from agent_capture.readers.messages import newest_first
from agent_capture.readers.parts import ToolPart, only_text, placeholder, without_data_urls
from agent_capture.readers.payloads import HIDDEN, Decoder

# How many turns before or after a call are searched for its request or its result.
_REACH = 8
_START = attrgetter("step.span.start_time")
# A part that is shorter than this holds no media, whatever its type says.
_MIN_MEDIA_LENGTH = 256


def _may_flag_error(payload: str) -> bool:
    # Every flag has these letters. CPython searches backwards a third faster.
    return payload.rfind("rror") >= 0


class _Skimmer(Decoder):
    """Parses only the texts that may hold an error flag."""

    __slots__ = ()

    def __call__(self, payload: Any) -> Any:
        return "" if isinstance(payload, str) and not _may_flag_error(payload) else super().__call__(payload)

    def value(self, payload: Any) -> Any:
        if not isinstance(payload, str):
            return payload
        if payload[:64].lstrip().startswith(("{", "[", '"{')) and _may_flag_error(payload):
            return self.unquoted(payload)
        return None if payload in HIDDEN else ""


_SKIMMER = _Skimmer()


class ToolReader:
    """Reads the calls once, whole or as an outline of names and error flags."""

    __slots__ = ("_decode", "_decode_result", "_outline", "_requests", "_results", "_turns", "_whole")

    def __init__(self, outline: Outline, decode: Decoder, whole: bool) -> None:
        self._outline = outline
        self._whole = whole
        self._decode = decode
        self._decode_result = decode if whole else _SKIMMER
        self._requests: dict[Act, Parts] = {}
        self._results: dict[Act, Parts] = {}
        self._turns: dict[Act | None, list[Act]] = {}

    def calls(self) -> tuple[ToolActivity, ...]:
        outline = self._outline
        if outline.tools or outline.root.reader.quirks.traces_tools:
            # Some spans are made only after their calls, with the true times.
            tools = sorted(outline.tools, key=_START)
            return tuple([self.call(tool) for tool in (self._without_replays(tools) if outline.stopped else tools)])
        return tuple(self._calls_in_messages())

    def call(self, tool: Act) -> ToolActivity:
        reader = tool.reader
        name = reader.tool_name(tool.step) or UNNAMED_TOOL
        failed: Step | None = None
        arguments = result = request = None
        source = reader
        for each, span in tool.views:
            ending = self._outline.stopped.get(span)
            if ending == "interrupted":
                return self._activity(name, self._arguments(tool, name)[0] if self._whole else None, None, False)
            if ending == "failed" and failed is None:
                failed = span
            if result is None:
                source, result = each, each.result(span, self._decode_result)
        if self._whole:
            arguments, request = self._arguments(tool, name)
        error = False
        if result is None and (self._whole or failed is None) and (told := self._told(tool, name, request)):
            source, result, error = reader, self._decode_result.value(told.value), told.failed
        flagged, result = self._unwrapped(source, result) if result else (False, result)
        error = error or flagged or failed is not None
        is_made_up = reader.traces_unknown_tools and reader.is_unknown_tool(tool.step, error)
        # A made-up name is content, but one that is spelt like a name tells a rule what went wrong.
        if is_made_up and not (self._whole and as_name(name)):
            name = UNNAMED_TOOL
        if failed is not None and self._whole:
            result = (
                outcomes.exception_message(failed) or (flagged and result) or outcomes.error_message(failed) or result
            )
        return self._activity(name, arguments, result, error)

    def _without_replays(self, tools: list[Act]) -> Iterator[Act]:
        """A call that paused may be run again from its start, with no new request. It is still one call."""
        for place, tool in enumerate(tools, 1):
            paused = self._outline.stopped.get(tool.step) == "interrupted"
            if not (paused and any(self._replays(each, tool) for each in tools[place : place + MAX_PARALLEL_CALLS])):
                yield tool

    def _replays(self, later: Act, paused: Act) -> bool:
        ended = paused.step.span.end_time
        if ended is None or ended > _START(later) or self._neighbours(later)[1] != self._neighbours(paused)[1]:
            return False
        return later.branch is paused.branch and self._signature(later) == self._signature(paused)

    def _signature(self, tool: Act) -> tuple[str, str, Any]:
        return tool.reader.tool_name(tool.step), _call_id(tool), tool.reader.arguments(tool.step, self._decode)

    def _activity(self, name: str, arguments: Any, result: Any, error: bool) -> ToolActivity:
        if not self._whole:
            return _outlined(name, error)
        return ToolActivity(clean_text(name), arguments, _without_media(result), error)

    def _unwrapped(self, reader: Reader, result: Any) -> tuple[bool, Any]:
        inner = reader.unwrap(result, self._decode_result)
        if _is_error(result) or (inner is not result and _is_error(inner)):
            return True, inner
        # The tool's JSON text may have been encoded once more.
        text = inner if isinstance(inner, str) and inner[:1] == "{" else only_text(inner)
        if text is None:
            return False, inner
        inner = self._decode_result.value(text)
        return _is_error(inner), inner

    def _arguments(self, tool: Act, name: str) -> tuple[Any, ToolPart | None]:
        for reader, step in tool.views:
            if (arguments := reader.arguments(step, self._decode)) is not None:
                break
        if arguments is not None and not reader.quirks.alters_arguments:
            return arguments, None
        if isinstance(arguments, dict) and not _call_id(tool):
            return arguments, None
        request = self._request(tool, name, arguments)
        sent = self._decode.value(request.value) if request else None
        return arguments if sent is None else sent, request

    def _request(self, tool: Act, name: str, recorded: Any) -> ToolPart | None:
        """The model's request for this call. Ids may repeat from turn to turn, so the nearest turn comes first."""
        call_id = _call_id(tool)
        turns, place = self._neighbours(tool)
        for turn in reversed(turns[max(0, place - _REACH) : place]):
            if turn not in self._requests:
                self._requests[turn] = Parts(turn.reply(self._decode).calls)
            if request := self._requests[turn].claim(call_id, name, lambda call: self._has_values(call, recorded)):
                return request
            if not call_id:
                break
        if call_id and place == 0 and turns:
            # A run that resumes after an approval starts with the call, and has its request only as history.
            history = islice(newest_first(turns[0].input(self._decode), "user"), MAX_PARALLEL_CALLS)
            return next((call for message in history for call in message.calls if call.id == call_id), None)
        return None

    def _has_values(self, request: ToolPart, recorded: Any) -> bool:
        """Parallel calls of one tool need not start in the order in which they were asked for."""
        if recorded is None:
            return True
        sent = self._decode.value(request.value)
        values = recorded if isinstance(recorded, list) else [recorded]
        return isinstance(sent, dict) and (sent == recorded or all(value in sent.values() for value in values))

    def _told(self, tool: Act, name: str, request: ToolPart | None) -> ToolPart | None:
        """What the model was told of this call's result."""
        turns, place = self._neighbours(tool)
        call_id = _call_id(tool)
        for turn in turns[place : place + (_REACH if call_id else 1)]:
            results = self._new_results(turn)
            if results.count and not call_id:
                request = request or self._request(tool, name, tool.reader.arguments(tool.step, self._decode))
                call_id = request.id if request else ""
            if told := results.claim(call_id, name):
                return told
        return None

    def _new_results(self, turn: Act) -> Parts:
        """The tool results in a turn's input that came after the model last spoke."""
        if turn not in self._results:
            messages = newest_first(turn.input(self._decode_result), "user")
            new = list(takewhile(lambda message: message.role != "assistant", messages))
            self._results[turn] = Parts([result for message in reversed(new) for result in message.results])
        return self._results[turn]

    def _neighbours(self, tool: Act) -> tuple[list[Act], int]:
        """The turns of the call's own branch, and its place among them."""
        if not self._turns:
            for turn in self._outline.turns:
                self._turns.setdefault(turn.branch, []).append(turn)
        turns = self._turns.get(tool.branch, [])
        return turns, bisect(turns, tool.position, key=POSITION)

    def _calls_in_messages(self) -> Iterator[ToolActivity]:
        """With no tool spans, a call is real if the model asked for it and was then asked again."""
        reader, turns = self._outline.root.reader, self._outline.turns
        for place, turn in enumerate(turns[:-1], 1):
            # A sub-agent's turns may come between.
            following = next((each for each in turns[place : place + _REACH] if each.outer is turn.outer), turns[place])
            for request in turn.reply(self._decode).calls:
                told = self._new_results(following).claim(request.id, request.name)
                flagged, result = self._unwrapped(reader, told and self._decode_result.value(told.value))
                arguments = self._decode.value(request.value) if self._whole else None
                # The model wrote this name, and it goes into every record.
                name = ((self._whole or _was_offered(request.name, turn)) and as_name(request.name)) or UNNAMED_TOOL
                yield self._activity(name, arguments, result, flagged or bool(told and told.failed))


@lru_cache(maxsize=512)
def _outlined(name: str, error: bool) -> ToolActivity:
    """A frozen dataclass is slow to make, and an agent has few tools."""
    return ToolActivity(clean_text(name), None, None, error)


def _call_id(tool: Act) -> str:
    return next(filter(None, (reader.call_id(step) for reader, step in tool.views)), "")


def _was_offered(name: str, turn: Act) -> bool:
    """False only if the turn lists the model's tools in full, and this is none of them."""
    offered = [
        (str(value), step.length_limit)
        for reader, step in turn.views
        for key, value in step.attributes.items()
        if key.startswith(reader.definition_prefixes) and value
    ]
    return not offered or any(name in text or text in HIDDEN or len(text) == limit for text, limit in offered)


def _is_error(result: Any) -> bool:
    return isinstance(result, dict) and (
        result.get("isError") is True
        or result.get("is_error") is True
        or result.get("status") == "error"
        or bool(result.get("error"))
    )


def _without_media(result: Any) -> Any:
    """A result that is a list of message parts, or an MCP result with one, can hold an image."""
    if isinstance(result, str):
        return without_data_urls(result)
    if isinstance(result, list):
        return [_part_or_placeholder(part) for part in result]
    if isinstance(result, dict) and isinstance(result.get("content"), list):
        return {**result, "content": _without_media(result["content"])}
    return _part_or_placeholder(result)


def _part_or_placeholder(part: Any) -> Any:
    is_typed = isinstance(part, dict) and ("type" in part or len(part) == 1) and "text" not in part
    return mark if is_typed and (mark := placeholder(part)) and _holds_blob(part, 4) else part


def _holds_blob(value: Any, depth: int) -> bool:
    if isinstance(value, str):
        return len(value) >= _MIN_MEDIA_LENGTH and " " not in value and not value.startswith("http")
    return depth > 0 and isinstance(value, dict) and any(_holds_blob(item, depth - 1) for item in value.values())
