"""A tool's result: its envelope, its error flag and the media in it."""

from __future__ import annotations

from typing import Any

from agent_capture.readers.base import Reader
from agent_capture.readers.parts import only_text, placeholder, without_data_urls
from agent_capture.readers.payloads import HIDDEN, Decoder, member

# A part that is shorter than this holds no media, whatever its type says.
_MIN_MEDIA_LENGTH = 256
_MAX_MEDIA_DEPTH = 4


class _ErrorFinder(Decoder):
    """Parses only the results that may hold an error flag. Any other is read as an empty text."""

    __slots__ = ()

    def __call__(self, payload: Any) -> Any:
        if isinstance(payload, str) and not _mentions_error(payload):
            return ""
        return super().__call__(payload)

    def value(self, payload: Any) -> Any:
        """Return a payload parsed if it may hold an error flag. Any other text is empty, or None if it is hidden."""
        if not isinstance(payload, str):
            return payload
        may_be_json = payload[:64].lstrip().startswith(("{", "[", '"{'))
        if may_be_json and _mentions_error(payload):
            return self.unquoted(payload)
        return None if payload in HIDDEN else ""


ERROR_FINDER = _ErrorFinder()


def _mentions_error(payload: str) -> bool:
    # Each flag has "Error" or "error" in it. In 26 KB of prose, `rfind` takes 8 µs, and `in` takes 18.
    return payload.rfind("rror") >= 0


def unwrapped(result: Any, reader: Reader, decode: Decoder) -> tuple[bool, Any]:
    """Return whether a result or its envelope has an error flag, and the tool's own return value."""
    if not result:
        return False, result
    inner = reader.unwrap(result, decode)
    if _has_error_flag(result) or (inner is not result and _has_error_flag(inner)):
        return True, inner
    # The tool's JSON text may have been encoded once more.
    is_json_text = isinstance(inner, str) and inner.startswith("{")
    text = inner if is_json_text else only_text(inner)
    if text is None:
        return False, inner
    inner = decode.value(text)
    return _has_error_flag(inner), inner


def provider_call_failed(result: Any) -> bool:
    """Return whether the result of a provider's own tool reports a failure, in OpenAI's or Anthropic's way."""
    return member(result, "status") == "failed" or str(member(result, "type")).endswith("_error")


def without_media(result: Any) -> Any:
    """Return a result with placeholders for its images and files. Those are in message parts, or in an MCP result's."""
    if isinstance(result, str):
        return without_data_urls(result)
    if isinstance(result, list):
        return [_part_or_placeholder(part) for part in result]
    if isinstance(member(result, "content"), list):
        return {**result, "content": without_media(result["content"])}
    return _part_or_placeholder(result)


def _has_error_flag(result: Any) -> bool:
    return isinstance(result, dict) and (
        result.get("isError") is True
        or result.get("is_error") is True
        or result.get("status") == "error"
        or bool(result.get("error"))
    )


def _part_or_placeholder(part: Any) -> Any:
    may_be_media = isinstance(part, dict) and ("type" in part or len(part) == 1) and "text" not in part
    if may_be_media and _holds_blob(part, _MAX_MEDIA_DEPTH):
        return placeholder(part) or part
    return part


def _holds_blob(value: Any, depth: int) -> bool:
    """Return whether a value is, or has in its dicts, a long text that is neither prose nor a URL."""
    if isinstance(value, str):
        return len(value) >= _MIN_MEDIA_LENGTH and " " not in value and not value.startswith("http")
    return depth > 0 and isinstance(value, dict) and any(_holds_blob(item, depth - 1) for item in value.values())
