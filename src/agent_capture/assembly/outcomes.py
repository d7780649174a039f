"""How one span ended."""

from __future__ import annotations

from agent_capture.core.json_values import clean_text
from agent_capture.core.names import as_given_name
from agent_capture.core.step import Step
from agent_capture.readers import registry
from agent_capture.readers.base import Ending, Reader, first_text


def step_ending(reader: Reader, step: Step) -> Ending:
    """What the span itself has recorded, and a cancellation or pause that passed through it."""
    said = reader.ending(step)
    if said is None and step.is_plain and "error.type" not in step.attributes:
        return "completed"
    span = step.span
    errored = said == "failed" or not span.status.is_ok or "error.type" in step.attributes
    if not errored and step.raised is None and not span.events:
        return said or "completed"
    meanings = registry.registered().exceptions
    meant = meanings.get(error_type(step) or "")
    if errored:
        return meant or ("failed" if said != "cancelled" else said)
    return (step.raised and meanings.get(step.raised.__name__)) or said or meant or "completed"


def error_type(step: Step) -> str | None:
    """The class of the exception that ended the span, without its module."""
    names = (
        registry.reader_for(step).error_type(step),
        _recorded(step, "exception.type"),
        step.raised and step.raised.__name__,
        step.attributes.get("error.type"),
    )
    for name in names:
        # Some write `<class 'module.Name'>`.
        path = str(name or "").removeprefix("<class '").removesuffix("'>").replace("<locals>.", "")
        # Others write the error's message.
        if " " not in path and path != "_OTHER" and as_given_name(path) and (bare := path.rpartition(".")[2]):
            return bare
    return None


def exception_message(step: Step) -> str:
    return clean_text(_recorded(step, "exception.message"))


def error_message(step: Step) -> str:
    return exception_message(step) or clean_text(step.span.status.description or "")


def _recorded(step: Step, key: str) -> str:
    for event in reversed(step.span.events):
        if event.name == "exception":
            return first_text(event.attributes or {}, (key,))
    return ""
