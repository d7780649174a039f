"""What one span says of how it ended, and of the error that ended it."""

from __future__ import annotations

import re

from agent_capture.core.json_values import clean_text
from agent_capture.core.names import is_name
from agent_capture.core.step import Step
from agent_capture.readers.base import Ending, Reader, exception_text
from agent_capture.readers.registry import Registry

# Such as HTTP's or JSON-RPC's. A longer number may be somebody's own.
_ERROR_CODE = re.compile(r"-?\d{1,5}")


def span_ending(reader: Reader, step: Step, registry: Registry) -> Ending:
    """Return the ending that the span has recorded, or that of a cancellation or pause that passed through it."""
    by_reader = reader.ending(step)
    has_error_type = "error.type" in step.attributes
    if step.is_plain and by_reader is None and not has_error_type:
        return "completed"

    # Some exceptions, recorded on the span or raised through it, mean a cancellation or a pause.
    by_recorded = registry.exceptions.get(error_type(reader, step) or "")
    reports_error = by_reader == "failed" or has_error_type or not step.span.status.is_ok
    if reports_error:
        if by_recorded is None and by_reader == "cancelled":
            return "cancelled"
        return by_recorded or "failed"
    by_raised = registry.exceptions.get(step.raised.__name__) if step.raised else None
    return by_raised or by_reader or by_recorded or "completed"


def error_type(reader: Reader, step: Step) -> str | None:
    """Return the class of the exception that ended the span, without its module."""
    candidates = (
        reader.quirks.error_type(step),
        exception_text(step, "exception.type"),
        step.raised and step.raised.__name__,
        step.attributes.get("error.type"),
    )
    for candidate in filter(None, candidates):
        # Some write `<class 'module.Name'>`, and others the error's message.
        path = str(candidate).removeprefix("<class '").removesuffix("'>").replace("<locals>.", "")
        if _is_class_or_code(path, step):
            return path.rpartition(".")[2] or None
    return None


def _is_class_or_code(text: str, step: Step) -> bool:
    """Return whether `text` names an exception's class or is an error code, and so is no message."""
    if is_name(text):
        return text != "_OTHER"
    # A class may be named in any script, but then it looks like a message in a language that has no spaces.
    is_class = text.replace(".", "_").isidentifier() and step.attributes.get("error.type") != text
    return is_class or _ERROR_CODE.fullmatch(text) is not None


def exception_message(step: Step) -> str:
    return clean_text(exception_text(step))


def error_message(step: Step) -> str:
    """Return the exception's message, or else the text of the span's status."""
    return exception_message(step) or clean_text(step.span.status.description or "")
