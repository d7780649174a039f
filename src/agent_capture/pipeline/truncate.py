"""Cutting a record to size: for its log record, and in rare cases before the redactor."""

import re
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec

from agent_capture.core import fields
from agent_capture.core.conversation import Conversation
from agent_capture.core.event import ToolActivity
from agent_capture.core.fields import copy_with, map_content
from agent_capture.core.json_values import json_text, utf8_size
from agent_capture.core.limits import Limits
from agent_capture.core.record import CaptureRecord

# The keys of the body that are attributes too, so that a back end can filter without reading the body.
_ATTRIBUTES = {
    "id": "log.record.uid",
    "agentName": "gen_ai.agent.name",
    "status": "agent_capture.status",
    "reasons": "agent_capture.reasons",
    "content": "agent_capture.content",
    "durationMs": "agent_capture.duration_ms",
    "inputTokens": "gen_ai.usage.input_tokens",
    "outputTokens": "gen_ai.usage.output_tokens",
    "errorType": "error.type",
    "truncated": "agent_capture.truncated",
    "signals": "agent_capture.signals",
    "issue": "agent_capture.issue",
}
# Sizes are measured in MessagePack, which is one call. This is what protobuf takes beyond that: for a log record's ids,
# times and event name, and for each value.
_RECORD_BYTES = 128
_VALUE_BYTES = 10
_TURNS_BYTES = 64
_MAX_NAME_BYTES = 256
_MAX_LIST_ITEMS = 16
_MARK = "…"
_COLLECTION_KEYS = [
    field.key for field in fields.table(CaptureRecord) if field.shape.is_list or field.shape is fields.SCALARS
]
_SHORTEST_EARLY_CUT = 4096
# For the reversed end of a cut text: what is left of a word, and the groups of digits or capitals before it.
_PART_OF_A_VALUE = re.compile(r"[^\s\",;，。]*[\sA-Z\d()+./-]*")
_LONGEST_VALUE = 512


class LogForm(msgspec.Struct, frozen=True):
    """What a record's log record holds."""

    body: dict[str, Any]
    attributes: dict[str, Any]
    size: int
    """An upper estimate of its bytes in OTLP."""
    cut: bool


def log_form(record: CaptureRecord, limits: Limits, model_turns: int | None = None) -> LogForm:
    """Fit a record into `max_record_bytes` and `max_tool_calls`.

    The oldest history goes first, which does not mark the record as truncated. Then tool calls go, if there are too
    many, and the longest texts are cut to a common length. This comes after the redactor, which must see whole values
    to recognise them.
    """
    limit = limits.max_record_bytes
    form = _form(record, model_turns, cut=False)
    if form.size > limit and record.content == "redacted" and record.conversation and record.conversation.history:
        record = copy_with(record, {"conversation": _without_oldest(record.conversation, form.size - limit)})
        form = _form(record, model_turns, cut=True)
    if form.size <= limit and len(form.body["toolCalls"]) <= limits.max_tool_calls:
        return form

    record = _with_less_structure(copy_with(record, {"truncated": True}), limits)
    fixed = _size_without_texts(record)
    room = limit - fixed
    while True:
        record = _with_texts_cut(record, room)
        form = _form(record, model_turns, cut=True)
        if form.size <= limit or room <= 0:
            return form
        # JSON's escapes made the texts longer.
        room = min(room - 1, room * (limit - fixed) // (form.size - fixed))


def _form(record: CaptureRecord, model_turns: int | None, cut: bool) -> LogForm:
    """Return the body and attributes of a record as it is, and measure them."""
    body = record.to_log_body()
    attributes = {}
    for key, attribute in _ATTRIBUTES.items():
        value = body.get(key)
        if value is not None:
            attributes[attribute] = tuple(value) if isinstance(value, list) else value
    values = len(body) + len(attributes) + sum(map(len, body["toolCalls"]))
    for key in _COLLECTION_KEYS:
        values += len(body.get(key, ()))
    size = _RECORD_BYTES + _VALUE_BYTES * values + len(msgspec.msgpack.encode((body, attributes)))
    # A store does not keep this one. Its room is set aside either way, so that a record is cut alike when sent again.
    size += _TURNS_BYTES
    if model_turns is not None:
        attributes["agent_capture.model_turns"] = model_turns
    return LogForm(body, attributes, size, cut)


def _size_without_texts(record: CaptureRecord) -> int:
    return _form(map_content(record, lambda piece: ""), model_turns=0, cut=True).size


def _without_oldest(conversation: Conversation, excess: int) -> Conversation:
    """Drop at least `excess` bytes of history, or all of it. What is left begins with a user's message."""
    excess += len(',"historyCut":true')
    history = conversation.history
    first = 0
    while first < len(history) and (excess > 0 or history[first].role != "user"):
        excess -= _json_size(fields.write(history[first], with_content=True))
        first += 1
    return copy_with(conversation, {"history": tuple(history[first:]), "history_cut": True})


def _with_less_structure(record: CaptureRecord, limits: Limits) -> CaptureRecord:
    """Cut all but the texts, until that takes no more than the limit and leaves the texts a fair part of it."""
    limit = limits.max_record_bytes
    calls = [_with_short_names(call) for call in _most_telling(record.tool_calls, limits.max_tool_calls)]
    record = copy_with(_with_short_names(record), {"tool_calls": ()})
    bare = copy_with(record, {"conversation": None})
    if _size_without_texts(record) - _size_without_texts(bare) > limit // 4:
        record = bare
    for field in reversed(fields.table(CaptureRecord)):
        if not field.always and field.default is None and _size_without_texts(record) > limit:
            record = copy_with(record, {field.name: None})
    room = limit - _size_without_texts(record)
    if record.content == "redacted":
        room //= 2
    widest = max(map(_call_size, calls), default=1)
    return copy_with(record, {"tool_calls": _most_telling(calls, max(0, room // widest))})


def _most_telling(calls: Sequence[ToolActivity], count: int) -> tuple[ToolActivity, ...]:
    """Return `count` of the calls, in their order. Failed ones are chosen first, as a record is kept for them."""
    kept = sorted(range(len(calls)), key=lambda index: not calls[index].error)[:count]
    return tuple(calls[index] for index in sorted(kept))


def _call_size(call: ToolActivity) -> int:
    outline = fields.write(call, with_content=False)
    return _json_size(outline) + _VALUE_BYTES * (len(outline) + 1)


def _with_short_names(part: fields.Part) -> fields.Part:
    """Return a copy whose structure texts and lists are cut to a modest length."""
    changes: dict[str, Any] = {}
    for field in fields.table(type(part)):
        value = getattr(part, field.name)
        if field.is_content or field.shape.part is not None or value is None:
            continue
        written = field.shape.write(value)
        if isinstance(written, str):
            changes[field.name] = _cut(written, _MAX_NAME_BYTES)
        elif isinstance(written, list):
            changes[field.name] = tuple(_cut(name, _MAX_NAME_BYTES) for name in written[:_MAX_LIST_ITEMS])
    return copy_with(part, changes)


def _with_texts_cut(record: CaptureRecord, room: int) -> CaptureRecord:
    """Cut the longest pieces of content so that all take `room` bytes. A cut piece of JSON becomes a text."""
    sizes: list[int] = []
    map_content(record, lambda piece: sizes.append(utf8_size(_as_text(piece))))
    share = _fair_share(sizes, room)

    def cut(piece: Any) -> Any:
        text = _as_text(piece)
        return piece if utf8_size(text) <= share else _cut(text, share)

    return map_content(record, cut)


def cut_for_redactor(record: CaptureRecord, limit: int) -> CaptureRecord:
    """Cut the longest strings of a record so that all take about `limit` bytes of memory. JSON keeps its structure.

    A string is cut between values, as a redactor would not recognise the first half of one.
    """
    sizes: list[int] = []
    map_content(record, lambda piece: _map_strings(piece, lambda text: sizes.append(sys.getsizeof(text))))
    share = max(_fair_share(sizes, limit), _SHORTEST_EARLY_CUT)
    if max(sizes, default=0) <= share:
        return record

    def cut(text: str) -> str:
        size = sys.getsizeof(text)
        if size <= share:
            return text
        kept = text[: len(text) * share // size]
        partial = _PART_OF_A_VALUE.match(kept[-_LONGEST_VALUE:][::-1])
        return f"{kept[: len(kept) - (partial.end() if partial else 0)]} {_MARK}"

    return copy_with(map_content(record, lambda piece: _map_strings(piece, cut)), {"truncated": True})


def _map_strings(value: Any, function: Callable[[str], object]) -> Any:
    """Return a copy of a JSON value with `function` applied to each string in it, but not to keys."""
    if isinstance(value, dict):
        return {key: _map_strings(item, function) for key, item in value.items()}
    if isinstance(value, list):
        return [_map_strings(item, function) for item in value]
    return function(value) if isinstance(value, str) else value


def _fair_share(sizes: list[int], room: int) -> int:
    """The greatest length to which the longer texts can be cut so that all fit into `room`."""
    for done, size in enumerate(sorted(sizes)):
        share = room // (len(sizes) - done)
        if size > share:
            return max(0, share)
        room -= size
    return max(sizes, default=0)


def _cut(text: str, size: int) -> str:
    """Return a text within `size` bytes of UTF-8, with a mark at its end if it was cut."""
    if utf8_size(text) <= size:
        return text
    room = size - utf8_size(_MARK)
    if room <= 0:
        return ""
    return text[:room].encode()[:room].decode(errors="ignore") + _MARK


def _as_text(piece: Any) -> str:
    return piece if isinstance(piece, str) else json_text(piece)


def _json_size(data: Mapping[str, Any]) -> int:
    return len(msgspec.json.encode(data))
