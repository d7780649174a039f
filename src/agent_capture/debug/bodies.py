"""Bodies as JSON text, and the size past which one is cut."""

from typing import Any

import msgspec

from agent_capture.core.json_values import json_safe, memory_size

MAX_BODY_BYTES = 8 * 1024 * 1024
TRUNCATED_KEY = "agent_capture.truncated"


def encode(body: Any) -> bytes:
    """Return a body as JSON. Most are JSON-safe already, and need no copy for that."""
    try:
        return msgspec.json.encode(body)
    except (TypeError, ValueError, RecursionError):
        return msgspec.json.encode(json_safe(body))


def cut(data: bytes, limit: int = MAX_BODY_BYTES) -> dict[str, Any]:
    """What stands in for a body that is too large: a mark, and the start of its text."""
    return {TRUNCATED_KEY: True, "head": data[:limit].decode(errors="ignore")}


def bounded(value: Any) -> Any:
    """Cut a value whose JSON would be too large. Most are too small to need encoding for that."""
    if memory_size(value) > MAX_BODY_BYTES // 8 and len(data := encode(value)) > MAX_BODY_BYTES:
        return cut(data)
    return value


def is_cut(body: Any) -> bool:
    return isinstance(body, dict) and TRUNCATED_KEY in body
