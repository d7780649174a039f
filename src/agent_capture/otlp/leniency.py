"""For JSON that the fast decoder refuses: a second reading, and the cause in words that quote no content."""

import json
from typing import Any

from agent_capture.core.json_values import json_safe

# OTLP/JSON takes four levels for each level of a value.
_MAX_DEPTH = 320


def load(text: bytes) -> Any:
    """This takes NaN and lone surrogates, which strict JSON has not, but Python and JavaScript write."""
    return json_safe(json.loads(text), _MAX_DEPTH)


def cause_of(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        place = f"on its line {error.lineno}" if error.lineno > 1 else f"at column {error.colno}"
        return f"not valid JSON {place}: {error.msg.removesuffix(' at')}"
    if isinstance(error, UnicodeDecodeError):
        return "not UTF-8 text"
    return "nested too deeply" if isinstance(error, RecursionError) else str(error)
