"""The oddities of built-in instrumentations that assembly makes up for. This is private, and changes with them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from operator import add
from typing import Any, TypeVar

from msgspec import Struct, structs

from agent_capture.core.step import Step
from agent_capture.readers.payloads import Decoder

OPERATION_KEY = "gen_ai.operation.name"

T = TypeVar("T")
Tokens = tuple[int | None, int | None]
"""The counts of input and output tokens."""


class UntrimmedText(str):
    """An agent's input or output that may hold more than the question or the answer. A model call's text narrows it."""


class Marks(Struct, frozen=True):
    """What shows a span to be a framework's where its scope does not. Any one of these is enough."""

    keys: tuple[str, ...] = ()
    operations: tuple[str, ...] = ()
    """Values of `gen_ai.operation.name`."""
    name_prefixes: tuple[str, ...] = ()
    shared_scopes: tuple[str, ...] = ()
    """Scopes that ordinary spans have too. Only their AI spans are meant."""

    def __or__(self, other: Marks) -> Marks:
        return Marks(*map(add, structs.astuple(self), structs.astuple(other)))

    def are_on(self, step: Step) -> bool:
        """Return whether the span has any of these marks."""
        return (
            not step.attributes.keys().isdisjoint(self.keys)
            or step.attributes.get(OPERATION_KEY) in self.operations
            or step.span.name.startswith(self.name_prefixes)
            or (step.scope in self.shared_scopes and step.is_ai)
        )


def _as_found(step: Step, found: T) -> T:
    return found


class Quirks(Struct, frozen=True):
    """How one instrumentation departs from the usual. A reader's `quirks` add to those of its base classes."""

    marks: Marks | None = None
    """Identify its spans whose scope no reader names, where no one `kind_key` would find them all."""
    unsafe_keys: Callable[[Step], tuple[str, ...]] | None = None
    """Gives the keys that are safe elsewhere, but that the instrumentation fills with content on this span."""

    # Where things are, if no key says it. The first four are given what the reader's keys have found, and correct it.

    call_id: Callable[[Step, str], str] = _as_found
    model: Callable[[Step, str], str] = _as_found
    tokens: Callable[[Step, Tokens], Tokens] = _as_found
    cost: Callable[[Step, Any], Any] = _as_found
    error_type: Callable[[Step], str | None] = lambda step: None
    """Gives the class of the span's error, where the usual attributes do not have it."""
    labels: Callable[[Step], Mapping[str, Any]] = lambda step: {}
    """Gives the metadata that the application attached to the span, where that is not plain attributes."""
    log_body: Callable[[Any], Any] = lambda body: body
    """Takes the message out of the body of one of the older GenAI conventions' log records."""

    # How its runs behave.

    traces_tools: bool = False
    """Every call that the framework runs has a span, so a request without one was not run."""
    joins_results: bool = False
    """A run that ends with tool calls answers with all their results, a line each, and not with the last."""
    flattens_agents: bool = False
    """An agent that a tool or a guardrail runs is traced as a sibling of the agent that it works for."""
    alters_arguments: bool = False
    """A tool span's arguments are not quite those that the model sent, so the model's are preferred."""
    hides_failure: bool = False
    """A run's span can end well although its last model call failed."""
    pauses_before_tools: bool = False
    """A pause for approval shows only as a run that ends with a tool request unanswered."""
    outputs_paused_request: bool = False
    """Such a request is a pause only if the run's own output ends with it. Structured output is a request too."""
    outputs_finish_reason: bool = False
    """Model spans have no finish reason, but the last message of the run's own output may."""
    is_closed_early: bool = False
    """Applications stop iterating once they have the answer, so `GeneratorExit` after it is no cancellation."""
    reports_late: bool = False
    """It makes spans on a thread of its own, so some start after their run's span has ended."""
    is_late_reply: Callable[[Step], bool] | None = None
    """Says whether a model span only reports the reply to a call whose own span ended before its stream."""
    is_fatal: Callable[[Step], bool] | None = None
    """Says whether a failed span directly under the root has ended the run, whose own span then never ends."""
    history_of: Callable[[Step, Decoder], Any] | None = None
    """Takes the earlier messages from the root span, where a model span may have only those that are new to it."""
    plain_question: Callable[[str], str] = str
    """Takes the user's words out of a prompt that the framework has built around them."""
    plain_answer: Callable[[str], str] = str
    """Takes the answer out of a model's reply, without what the framework told the model to write around it."""


def combined(layers: Iterable[Quirks]) -> Quirks:
    """Return all that these quirks set to other than the default. Where two do, the later wins."""
    defaults = structs.asdict(Quirks())
    fields = (field for quirks in layers for field in structs.asdict(quirks).items())
    return Quirks(**{name: value for name, value in fields if value is not defaults[name]})
