"""The parts of a chat message, in the spellings of the GenAI conventions and of the model APIs."""

from __future__ import annotations

import re
from itertools import pairwise
from typing import Any

from agent_capture.readers.base import first

_TEXT_TYPES = frozenset({"text", "input_text", "output_text", "summary_text", "reasoning_text", "refusal"})
CALL_TYPES = frozenset({"tool_call", "tool_use", "function", "function_call", "custom_tool_call"})
RESULT_TYPES = frozenset({"tool_call_response", "tool_result", "function_call_output", "custom_tool_call_output"})
_REASONING_TYPES = frozenset({"reasoning", "thinking"})
_KNOWN_TYPES = _TEXT_TYPES | CALL_TYPES | RESULT_TYPES | _REASONING_TYPES
_MODALITIES = ("image", "audio", "video")
_MEDIA_WORDS = (*_MODALITIES, "file", "document", "blob", "uri", "binary", "media", "inline_data", "inlineData")
# Gemini and Bedrock name a part by its one key.
_CALL_KEYS = ("function_call", "functionCall", "toolUse")
_RESULT_KEYS = ("function_response", "functionResponse", "toolResult")
_MEDIA_KEYS = (*_MODALITIES, "document", "inline_data", "inlineData", "file_data", "fileData", "image_url")
_ID_KEYS = ("call_id", "tool_call_id", "tool_use_id", "toolUseId", "id")
_MIME_KEYS = ("modality", "mime_type", "mimeType", "media_type")
_MCP_RESULT_KEYS = {"content", "isError", "is_error", "structuredContent", "structured_content", "meta", "_meta"}
_TEXT_PART_KEYS = {"type", "text", "id", "annotations", "meta", "_meta"}
_CLOSING_MARKS = ".,;:!?)。、"
_DATA_URL = r"data:([a-z]{1,16})/[\w.+-]{1,100};base64,[A-Za-z0-9+/=_-]{32,}"


class ToolPart:
    """A model's request for a tool call, with its arguments as `value`, or the reply to one, with its result."""

    __slots__ = ("failed", "id", "name", "value")

    def __init__(self, part: dict[str, Any], name: Any, value: Any) -> None:
        call_id = first(part, _ID_KEYS)
        self.id = call_id if isinstance(call_id, str) else ""
        self.name = name if isinstance(name, str) else ""
        self.value = value
        self.failed = part.get("is_error") is True or part.get("status") == "error"


class Message:
    """One message, whatever shape it was recorded in."""

    __slots__ = ("calls", "finish_reason", "reasoning", "results", "role", "texts")

    def __init__(self, role: str) -> None:
        self.role = role
        self.texts: list[str] = []
        self.reasoning: list[str] = []
        self.calls: list[ToolPart] = []
        self.results: list[ToolPart] = []
        self.finish_reason: Any = None

    @property
    def text(self) -> str:
        """The parts, a line each. A model's parts may split a sentence, as around a citation."""
        if self.role != "assistant" or len(self.texts) < 2:
            return "\n".join(self.texts)
        pieces = self.texts[:1]
        for before, text in pairwise(self.texts):
            goes_on = before[-1].isspace() or text[0].isspace() or text[0] in _CLOSING_MARKS
            pieces.append(text if goes_on else f"\n{text}")
        return "".join(pieces)

    def add(self, content: Any) -> None:
        """Take in a text, a part or a list of them."""
        for part in content if isinstance(content, (list, tuple)) else (content,):
            if isinstance(part, dict):
                self._add_part(part)
            else:
                self._add_text(part)

    def add_call(self, part: dict[str, Any]) -> None:
        function = part["function"] if isinstance(part.get("function"), dict) else part
        self.calls.append(ToolPart(part, function.get("name"), first(function, ("arguments", "args", "input"))))

    def add_result(self, part: dict[str, Any]) -> None:
        self.results.append(ToolPart(part, part.get("name"), first(part, ("response", "result", "output", "content"))))

    def _add_text(self, text: Any) -> None:
        if text and isinstance(text, str):
            self.texts.append(text)

    def _add_part(self, part: dict[str, Any]) -> None:
        kind = part.get("type")
        if not isinstance(kind, str):
            self._add_untyped(part)
        elif kind in _TEXT_TYPES:
            self._add_text(part.get("content") or part.get("text") or part.get("refusal"))
        elif kind in CALL_TYPES:
            self.add_call(part)
        elif kind in RESULT_TYPES:
            self.add_result(part)
        elif kind in _REASONING_TYPES:
            thought = part.get("content") or part.get("text") or part.get(kind) or part.get("summary")
            pieces = thought if isinstance(thought, (list, tuple)) else (thought,)
            texts = (piece.get("text") if isinstance(piece, dict) else piece for piece in pieces)
            self.reasoning += [text for text in texts if text and isinstance(text, str)]
        else:
            self._add_text(placeholder(part))

    def _add_untyped(self, part: dict[str, Any]) -> None:
        text = part.get("text")
        if isinstance(text, str):
            (self.reasoning if part.get("thought") else self.texts).extend([text] if text else ())
        elif call := _inner(part, _CALL_KEYS) or (part if "function" in part else None):
            self.add_call(call)
        elif result := _inner(part, _RESULT_KEYS):
            self.add_result(result)
        else:
            self._add_text(placeholder(part))


def is_part(value: Any) -> bool:
    """Whether `value` is a message's part, as opposed to data that a user or a model wrote."""
    kind = value.get("type") if isinstance(value, dict) else None
    return isinstance(kind, str) and (kind in _KNOWN_TYPES or bool(placeholder(value)))


def placeholder(part: dict[str, Any]) -> str:
    """`[image]`, `[audio]`, `[video]` or `[file]` for a media part. Else ""."""
    kind = part.get("type")
    if not isinstance(kind, str):
        kind = next((key for key in _MEDIA_KEYS if part.get(key)), "")
    if not any(word in kind for word in _MEDIA_WORDS) or kind.endswith(("_call", "_result")):
        return ""
    holder = _inner(part, (kind,)) or part
    hints = "".join([kind, *(hint for key in _MIME_KEYS if isinstance(hint := holder.get(key), str))])
    return _placeholder_for(hints)


def only_text(result: Any) -> str | None:
    """The text of a tool result that is nothing but text parts, bare or as an MCP result."""
    if isinstance(result, dict):
        result = result["content"] if "content" in result and result.keys() <= _MCP_RESULT_KEYS else [result]
    if not result or not isinstance(result, (list, tuple)):
        return None
    for part in result:
        is_text = isinstance(part, dict) and part.get("type") in ("text", "input_text")
        if not (is_text and isinstance(part.get("text"), str) and part.keys() <= _TEXT_PART_KEYS):
            return None
    return "\n".join([part["text"] for part in result])


def without_data_urls(text: str) -> str:
    if len(text) < 64 or ";" not in text or ";base64," not in text:
        return text
    return re.sub(_DATA_URL, lambda match: _placeholder_for(match[1]), text)


def _placeholder_for(hints: str) -> str:
    return f"[{next((modality for modality in _MODALITIES if modality in hints), 'file')}]"


def _inner(part: dict[str, Any], keys: tuple[str, ...]) -> dict[str, Any] | None:
    return next((inner for key in keys if isinstance(inner := part.get(key), dict)), None)
