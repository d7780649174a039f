"""Cuts a log body to size. This comes after the redactor, which must see whole values to recognise them."""

from collections.abc import Iterator
from operator import itemgetter
from typing import Any

import msgspec

from agent_capture.core.json_values import json_text, utf8_size
from agent_capture.core.limits import Limits

# Generous allowances for keys, ids, attributes and protobuf framing.
_RECORD_BYTES = 768
_CALL_BYTES = 96
_MAX_NAME_BYTES = 256
_NAME_KEYS = ("id", "capturedAt", "agentName", "invocationId", "status", "errorType")
_names_in = itemgetter(*_NAME_KEYS)
_name_of = itemgetter("name")
_JSON_KEYS = ("arguments", "result")
_MAX_REASONS = 16
_MARK = "…"


def fit(body: dict[str, Any], limits: Limits) -> tuple[int, bool]:
    """Cut `body` in place. Returns an upper estimate of its encoded bytes, and whether anything was cut."""
    size = _size(body)
    if size <= limits.max_record_bytes and len(body["toolCalls"]) <= limits.max_tool_calls:
        return size, False
    body["truncated"] = True
    _cut_structure(body, limits)
    texts = list(_texts(body))
    sizes = [utf8_size(owner[key]) for owner, key in texts]
    allowance = _fair_share(sizes, limits.max_record_bytes - (_size(body) - sum(sizes)))
    for (owner, key), text_size in zip(texts, sizes, strict=True):
        if text_size > allowance:
            owner[key] = (_cut_json if key in _JSON_KEYS else _cut)(owner[key], allowance)
    return _size(body), True


def _size(body: dict[str, Any]) -> int:
    calls = body["toolCalls"]
    # Names count twice: they are attributes as well.
    size = _RECORD_BYTES + 2 * utf8_size("".join(filter(None, (*_names_in(body), *body["reasons"]))))
    size += _CALL_BYTES * len(calls) + utf8_size("".join(map(_name_of, calls)))
    if body["content"] == "redacted":
        size += utf8_size(body["inputText"]) + utf8_size(body["outputText"])
        for call in calls:
            size += utf8_size(call["arguments"] or "") + utf8_size(call["result"] or "")
    return size


def _texts(body: dict[str, Any]) -> Iterator[tuple[dict[str, Any], str]]:
    yield from ((body, key) for key in ("inputText", "outputText"))
    yield from ((call, key) for call in body["toolCalls"] for key in _JSON_KEYS if call[key] is not None)


def _cut_structure(body: dict[str, Any], limits: Limits) -> None:
    calls = body["toolCalls"]
    for owner, key in [*((body, key) for key in _NAME_KEYS), *((call, "name") for call in calls)]:
        if owner[key] is not None:
            owner[key] = _cut(owner[key], _MAX_NAME_BYTES)
    body["reasons"] = [_cut(reason, _MAX_NAME_BYTES) for reason in body["reasons"][:_MAX_REASONS]]
    widest = _CALL_BYTES + max((utf8_size(call["name"]) for call in calls), default=0)
    room = min(limits.max_tool_calls, limits.max_record_bytes // 2 // widest)
    # Failed calls are what a record is kept for, so they are the last to go.
    kept = sorted(range(len(calls)), key=lambda index: not calls[index]["error"])[:room]
    body["toolCalls"] = [calls[index] for index in sorted(kept)]


def _fair_share(sizes: list[int], room: int) -> int:
    """The greatest length to which the longer texts can be cut so that all fit into `room`."""
    for done, size in enumerate(sorted(sizes)):
        share = room // (len(sizes) - done)
        if size > share:
            return max(0, share)
        room -= size
    return max(sizes)


def _cut(text: str, size: int) -> str:
    if utf8_size(text) <= size:
        return text
    room = size - utf8_size(_MARK)
    return text[:room].encode()[:room].decode(errors="ignore") + _MARK if room > 0 else ""


def _cut_json(text: str, size: int) -> str:
    """Cut JSON text to a JSON string: the beginning of a string's value, or of any other value's text."""
    value = msgspec.json.decode(text) if text.startswith('"') else text
    room = size
    while utf8_size(encoded := json_text(_cut(value, room))) > size and room > 0:
        room = room * size // utf8_size(encoded) - 1
    return encoded
