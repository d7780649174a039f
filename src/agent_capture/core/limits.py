"""Bounds on what capture may hold, wait for and send."""

import math
from dataclasses import dataclass, fields

from agent_capture.core.json_values import MAX_DEPTH

_MIB = 1024 * 1024
# Room for a record's structure.
_MIN_RECORD_BYTES = 1024


@dataclass(frozen=True)
class Limits:
    """Every cut or drop that a limit causes is counted in `CaptureSpanProcessor.stats`."""

    max_memory_bytes: int = 64 * _MIB
    """The content of open runs, and all that is queued. Past it runs lose their content, and then are dropped."""
    max_open_runs: int = 10_000
    """Past it the oldest run is closed as `abandoned`."""
    run_timeout_seconds: float = 900.0
    """A run in which nothing starts or ends for this long is closed as `abandoned`."""
    call_timeout_seconds: float = 30.0
    """One call of a rule, redactor or store is given up after this long."""
    max_record_bytes: int = _MIB
    """Past it a log record loses its oldest history, and then its longest texts are cut."""
    max_tool_calls: int = 1000
    """Past it a log record loses tool calls."""
    max_batch_bytes: int = 3 * _MIB
    """The most that one request to a destination holds."""
    max_json_depth: int = MAX_DEPTH
    """JSON that is nested more deeply stays text."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            types, expected = ((int,), "an int") if field.type is int else ((int, float), "a number")
            if isinstance(value, bool) or not isinstance(value, types):
                raise TypeError(f"{field.name} must be {expected}, not {type(value).__name__}")
            if not 0 < value < math.inf:
                raise ValueError(f"{field.name} must be above 0 and finite, not {value}")
        if self.max_record_bytes < _MIN_RECORD_BYTES:
            raise ValueError(f"max_record_bytes must be at least {_MIN_RECORD_BYTES}")
        if self.max_json_depth > MAX_DEPTH:
            raise ValueError(f"max_json_depth must be at most {MAX_DEPTH}")
