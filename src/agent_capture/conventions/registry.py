"""The readers in effect, and the questions that the application's thread asks of them."""

from collections.abc import Callable, Iterable

from agent_capture.conventions.genai import GenAIReader
from agent_capture.conventions.reader import Reader
from agent_capture.model.step import Run, Step

readers: list[Reader] = [GenAIReader()]
on_change: list[Callable[[], None]] = []
"""Called after a reader is registered, to clear what was cached about the others."""


def register_reader(reader: Reader) -> None:
    """Teach capture and the guard another vocabulary. It is asked before the built-in readers."""
    readers.insert(0, reader)
    for callback in on_change:
        callback()


def scope_readers(scope: str) -> list[Reader]:
    """The readers that name this instrumentation scope as theirs."""
    return [reader for reader in readers if any(f"{scope}.".startswith(f"{own}.") for own in reader.scopes)]


def is_run(step: Step, below: Iterable[Step]) -> bool | None:
    """Whether `step` is an agent or workflow span. None only while an open AI span has not said yet."""
    return readers[-1].is_run(step, below)


def content_switch(run: Run) -> str:
    """What turns on the content of this run's instrumentation."""
    return "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY"
