"""The warning for a process that makes AI spans, and no run."""

import logging
import time

from agent_capture.core.step import Step
from agent_capture.readers.registry import Registry

_MIN_SPANS = 20
_PATIENCE_SECONDS = 60.0

_NO_AGENT = (
    "its model or tool calls are inside no agent span. Turn on your framework's own tracing. If the application calls "
    "a model directly, set bare_calls=True (OTEL_AGENT_CAPTURE_BARE_CALLS=true) or use agent_capture.invocation()"
)
_NOT_UNDERSTOOD = (
    "no reader takes any of them for an agent or a model call. Mark each run with agent_capture.invocation(), or "
    "describe the spans to agent_capture.register_reader()"
)


class NoRunsWarning:
    """Counts AI spans until the first run, and says once why there is none."""

    def __init__(self) -> None:
        self.is_settled = False
        """There was a run, or the warning was given."""
        self._spans = 0
        self._first_seen = 0.0
        self._scope = ""
        self._has_calls = False

    def count(self, step: Step, registry: Registry) -> None:
        """Count an AI span that has ended."""
        if self._spans == 0:
            self._first_seen = time.monotonic()
            self._scope = step.scope
        self._spans += 1
        self._has_calls = self._has_calls or registry.kind(step) in ("model", "tool")

    def warn_if_due(self, at_exit: bool) -> None:
        """Log the warning, if there were enough spans and it has waited long enough."""
        is_due = at_exit or time.monotonic() - self._first_seen >= _PATIENCE_SECONDS
        if self.is_settled or self._spans < _MIN_SPANS or not is_due:
            return
        self.is_settled = True
        logging.getLogger("agent_capture").warning(
            "agent_capture: this process made %d AI spans, the first from %r, but no run and so no record: %s.",
            self._spans,
            self._scope,
            _NO_AGENT if self._has_calls else _NOT_UNDERSTOOD,
        )
