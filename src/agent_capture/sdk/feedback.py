"""`current_run_id()` and `feedback()`."""

from __future__ import annotations

import logging
from datetime import datetime, timezone

from opentelemetry import trace

from agent_capture.core.feedback import EVALUATION_EVENT_NAME, Feedback, is_run_id
from agent_capture.interrupts import reraise_interrupt
from agent_capture.pipeline.feedback import log_of
from agent_capture.sdk import logs, providers
from agent_capture.sdk.engine import Engine, all_engines

_MAX_COMMENT_CHARACTERS = 64_000

logger = logging.getLogger("agent_capture")


def current_run_id() -> str | None:
    """Return the id to give to `feedback`: that of the run that the caller is in.

    Outside a run it is the trace id, which means all the runs of that trace. With no current span it is None.
    """
    context = trace.get_current_span().get_span_context()
    if not context.is_valid:
        return None
    for engine in all_engines():
        run_id = engine.tracker.run_id((context.trace_id, context.span_id))
        if run_id is not None:
            return run_id
    return f"{context.trace_id:032x}"


def feedback(run_id: str | None, good: bool = False, comment: str | None = None) -> None:
    """Note what a user thought of a run. It never raises or blocks: mistakes are counted in `stats.problems`.

    Args:
        run_id: From `current_run_id()`, in this process or another.
        good: True for a thumbs-up. A thumbs-down makes a held run a record.
        comment: The user's words. They pass the redactor, and are left out if there is none.
    """
    engines = [engine for engine in all_engines() if engine.settings.enabled]
    try:
        live = [engine for engine in engines if not engine.closed]
        for engine in live:
            engine.start()
        _submit(live or engines, run_id, good, comment)
    except Exception as error:
        reraise_interrupt(error)
        _count(engines, "internal_error", type(error).__name__)


def _submit(engines: list[Engine], run_id: object, good: object, comment: object) -> None:
    """Check what the caller has given, and queue the verdict in each set-up."""
    try:
        verdict = _verdict(run_id, good)
    except ValueError as error:
        _count(engines, "feedback_invalid", str(error))
        return
    if not engines:
        _emit_here(verdict)
        return
    if comment is not None and (not isinstance(comment, str) or len(comment) > _MAX_COMMENT_CHARACTERS):
        _count(engines, "comment_dropped", f"it is no text of up to {_MAX_COMMENT_CHARACTERS:,} characters")
        comment = None
    # Under the run's own trace, the run may not have ended yet.
    is_early = trace.get_current_span().get_span_context().trace_id == verdict.span_ids[0]
    # Set-ups that share a logger provider emit one event between them.
    emitters = {id(engine.find_logger_provider()): engine for engine in engines}.values()
    for engine in engines:
        engine.pipeline.feedback(verdict, comment=comment, is_own=engine in emitters, is_early=is_early)


def _verdict(run_id: object, good: object) -> Feedback:
    """Return the feedback for these arguments, or raise a `ValueError` that quotes neither."""
    if not isinstance(run_id, str) or not is_run_id(run_id.strip().lower()):
        raise ValueError("run_id is no run id or trace id")
    # Not any true value: "false" from a web form would count as a thumbs-up.
    if not isinstance(good, int) or good not in (0, 1):
        raise ValueError("good must be True or False")
    return Feedback(run_id.strip().lower(), bool(good), datetime.now(timezone.utc))


def _count(engines: list[Engine], reason: str, detail: str) -> None:
    """Count a problem in each set-up, or log it if there is none. `detail` must quote no argument."""
    if not engines:
        logger.warning("agent_capture problem: %s (%s)", reason, detail)
    for engine in engines:
        engine.counters.problem(reason, detail)


def _emit_here(verdict: Feedback) -> None:
    """Emit the standard event on the caller's thread. With capture off there is no thread of ours."""
    provider = providers.global_logger_provider()
    if provider is not None:
        logs.Emitter(provider).emit(log_of(EVALUATION_EVENT_NAME, verdict, provider.resource))
