"""`Reader`, which tells capture and the guard what a vocabulary's spans mean, and helpers for writing one."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Any, Literal

from agent_capture.core.names import as_given_name, as_name, is_name
from agent_capture.core.step import Step
from agent_capture.readers.payloads import Decoder, as_object
from agent_capture.readers.quirks import Quirks, Tokens, combined

Kind = Literal["agent", "workflow", "model", "tool", "retriever", "aside", "other"]
"""An aside is work, such as a guardrail's, whose messages are neither the run's question nor its answer."""
Ending = Literal["completed", "failed", "cancelled", "interrupted"]

UNNAMED_TOOL = "tool"
UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"

# The last words of names like `Support agent`.
_TITLES = ("agent", "assistant", "workflow", "team", "crew", "tool")
_TOOL_DESCRIPTION_KEYS = ("gen_ai.tool.description", "gen_ai.tool.json_schema", "tool.description")
_MAX_COUNT_DIGITS = 18


class Reader:
    """Knows one vocabulary or framework. Set the attributes that apply, and override a method where they fall short.

    A span is read by the reader that names its scope, or else by the one whose `kind_key` it has.
    """

    # What the guard asks.

    scopes: tuple[str, ...] = ()
    """Instrumentation scopes whose spans and log records are all AI telemetry. `a.b` also covers `a.b.c`."""
    loggers: tuple[str, ...] = ()
    """Python loggers that write content. They are guarded like `scopes`, but claim no span for this reader."""
    key_prefixes: tuple[str, ...] = ()
    """A span or log record with an attribute, or an event name, that starts with one of these is AI telemetry."""
    safe_keys: frozenset[str] = frozenset()
    """Attributes that never hold content. The guard keeps them."""
    numeric_prefixes: tuple[str, ...] = ()
    """Under these prefixes the guard keeps numbers and booleans."""
    content_prefixes: tuple[str, ...] = ()
    """Attributes that hold content. The guard keeps not even numbers there, and `metadata` leaves them out."""

    # Where things are. Of several keys, the first that a span has is used.

    kind_key: str = ""
    """The attribute that says what a span is."""
    kinds: Mapping[str, Kind] = MappingProxyType({})
    """What its values mean. Any other value is "other"."""
    agent_name_keys: tuple[str, ...] = ()
    workflow_name_keys: tuple[str, ...] = ()
    tool_name_keys: tuple[str, ...] = ()
    call_id_keys: tuple[str, ...] = ()
    input_keys: tuple[str, ...] = ()
    output_keys: tuple[str, ...] = ()
    instruction_keys: tuple[str, ...] = ()
    """The system prompt, where it is not among the input's messages."""
    argument_keys: tuple[str, ...] = ()
    result_keys: tuple[str, ...] = ()
    model_keys: tuple[str, ...] = ()
    input_token_keys: tuple[str, ...] = ()
    output_token_keys: tuple[str, ...] = ()
    cost_keys: tuple[str, ...] = ()
    finish_reason_keys: tuple[str, ...] = ()
    definition_prefixes: tuple[str, ...] = ()
    """The attributes that list the tools that a model was offered."""
    user_keys: tuple[str, ...] = ()
    """Looked for on every span and log record of a run, on the spans around it, and in baggage."""
    session_keys: tuple[str, ...] = ()

    # How the instrumentation behaves.

    exceptions: Mapping[str, Ending] = MappingProxyType({})
    """Exception classes, by name, that do not mean failure, on whichever span they turn up."""
    content_switch: str = "the instrumentation's content option"
    """What turns content on, for the warning that runs arrive without it."""
    says_kind_late: bool = False
    """A span may get its `kind_key` only as it ends."""
    ends_runs_early: bool = False
    """A run may go on after its span has ended, so `is_over` is asked."""
    traces_unknown_tools: bool = False
    """A call to a tool that does not exist may have a span too, so `is_unknown_tool` is asked about each."""
    quirks: Quirks = Quirks()
    """Private: what only the built-in readers need. It changes with their frameworks."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.quirks = combined(base.quirks for base in reversed(cls.__mro__) if issubclass(base, Reader))

    # Asked on the application's thread, so these parse nothing.

    def kind(self, step: Step) -> Kind | None:
        """Return what the span is, or None if it has not said."""
        value = step.attributes.get(self.kind_key)
        if not isinstance(value, str):
            return None
        return self.kinds.get(value, "other")

    def is_run(self, step: Step, below: Iterable[Step]) -> bool | None:
        """Return whether the span is an agent or a workflow, or None if it is still open and has not said."""
        kind = self.kind(step)
        if kind is None and self.says_kind_late and step.span.end_time is None:
            return None
        return kind in ("agent", "workflow")

    def supersedes(self, step: Step, run: Iterable[Step]) -> bool:
        """Return whether `step`, starting directly under an open run's root, shows that run to be over.

        Override this if a run's span may stay open and current after the run.
        """
        return False

    def is_over(self, root: Step, step: Step, run: Iterable[Step]) -> bool:
        """Return whether the run is over, now that its root and `step`, which may be the root, have ended."""
        return True

    def safe_name(self, step: Step) -> str | None:
        """Return the name to export. Override this if the instrumentation puts users' text in a span's name."""
        return None

    def safe_value(self, text: str) -> str:
        """Return `text` without user input.

        Override this, and `safe_name`, if the framework puts user input into an allowed attribute, as CrewAI does
        with agent roles.
        """
        return text

    def is_unknown_tool(self, step: Step, failed: bool = False) -> bool:
        """Return whether this is a call to a tool that does not exist. The model wrote its name, so that is content.

        `failed` says that the call is known to have failed, perhaps only by its result.
        """
        span = step.span
        name = called_tool(step, self.tool_name_keys)
        if not name or is_name(name):
            return False
        if any(key in step.attributes for key in _TOOL_DESCRIPTION_KEYS):
            return False
        # The name is prose, and the framework has nothing to say about such a tool.
        has_succeeded = span.end_time is not None and span.status.is_ok and "error.type" not in step.attributes
        return failed or not has_succeeded

    def watch(self) -> None:
        """Hook into the framework, for what no span says. Called for each new tracer and provider, so do it once."""

    # Structure. It bypasses the redactor, so these must not return content.

    def ending(self, step: Step) -> Ending | None:
        """Return how the span ended, where something other than its status says so."""
        return None

    def agent_name(self, step: Step) -> str:
        """Return the name of the agent that the span is, or works for."""
        return first_text(step.attributes, self.agent_name_keys)

    def workflow_name(self, step: Step) -> str:
        """Return what to call a run in which no span names an agent."""
        return first_text(step.attributes, self.workflow_name_keys) or self.own_name(step)

    def tool_name(self, step: Step) -> str:
        return first_text(step.attributes, self.tool_name_keys) or self.own_name(step)

    def own_name(self, step: Step) -> str:
        """Return the span's name, or an empty text where that may hold a user's words."""
        name = step.span.name
        if name.istitle():
            return as_given_name(name)
        return name_or_title(name)

    # Content.

    def input(self, step: Step, decode: Decoder) -> Any:
        """Return what an agent or a model was given: a text, or messages in any common shape. None if not recorded."""
        return decode(first(step.attributes, self.input_keys))

    def output(self, step: Step, decode: Decoder) -> Any:
        """Return what an agent or a model gave back, likewise, or a retriever's documents."""
        return decode(first(step.attributes, self.output_keys))

    def arguments(self, step: Step, decode: Decoder) -> Any:
        return decode.value(first(step.attributes, self.argument_keys))

    def result(self, step: Step, decode: Decoder) -> Any:
        """Return a tool's result, still in any envelope that may hold an error flag."""
        return decode.value(first(step.attributes, self.result_keys))

    def unwrap(self, result: Any, decode: Decoder) -> Any:
        """Return the tool's own return value, from `result` or from what the model was told."""
        return result


def call_id_of(reader: Reader, step: Step) -> str:
    """Return the id by which the model's messages know a tool call, or an empty text."""
    return reader.quirks.call_id(step, first_text(step.attributes, reader.call_id_keys))


def model_of(reader: Reader, step: Step) -> str:
    """Return the name of the model that a span calls, or an empty text."""
    return reader.quirks.model(step, first_text(step.attributes, reader.model_keys))


def tokens_of(reader: Reader, step: Step) -> Tokens:
    """Return a span's counts of input and output tokens."""
    attributes = step.attributes
    found = first_count(attributes, reader.input_token_keys), first_count(attributes, reader.output_token_keys)
    return reader.quirks.tokens(step, found)


def cost_of(reader: Reader, step: Step) -> Any:
    """Return what a span says that its call cost, which need not be a number."""
    return reader.quirks.cost(step, first(step.attributes, reader.cost_keys))


def overriding(readers: Iterable[Reader], method: str) -> tuple[Reader, ...]:
    """Return the readers that have their own version of a method."""
    return tuple(reader for reader in readers if getattr(type(reader), method) is not getattr(Reader, method))


def called_tool(step: Step, keys: Iterable[str]) -> str:
    """Return the called tool's name, from `keys` or the span's name. It is unchecked, so it may be prose or empty."""
    name = first_text(step.attributes, keys)
    if not name and step.span.name.startswith("execute_tool "):
        return step.span.name.removeprefix("execute_tool ")
    return name


def is_outermost(step: Step) -> bool:
    """Return whether the span has no parent of its own instrumentation."""
    return step.parent is None or step.parent.scope != step.scope


def has_model_call(reader: Reader, step: Step, below: Iterable[Step]) -> bool | None:
    """Return whether a model was called below a span, or None if that may still happen."""
    if any(reader.kind(each) == "model" for each in below):
        return True
    return None if step.span.end_time is None else False


def exception_text(step: Step, key: str = "exception.message") -> str:
    """Return a field of the last exception that was recorded on a span, or else logged under it."""
    for event in reversed(step.span.events):
        if event.name == "exception":
            return first_text(event.attributes or {}, (key,))
    # A log record may be of an error that the span has got over.
    if step.logs and (not step.span.status.is_ok or "error.type" in step.attributes):
        for log in reversed(step.logs):
            if "exception.type" in log.attributes or "exception.message" in log.attributes:
                return first_text(log.attributes, (key,))
    return ""


def in_events(step: Step, keys: tuple[str, ...]) -> list[Any]:
    """Return the values under one of `keys` in a span's events and log records."""
    places = [event.attributes for event in step.span.events]
    for log in step.logs:
        places += (log.attributes, log.body)
    values = (first(place, keys) for place in places if isinstance(place, Mapping))
    return [value for value in values if value is not None]


def under_prefix(attributes: Mapping[str, Any], *prefixes: str) -> dict[str, Any]:
    """Return the attributes that start with one of `prefixes`, by the rest of their keys."""
    return {
        key.removeprefix(prefix): value
        for prefix in prefixes
        for key, value in attributes.items()
        if key.startswith(prefix)
    }


def text_at(step: Step, key: str) -> str:
    """Return a span's attribute if it is a text, or else an empty one."""
    value = step.attributes.get(key)
    return value if isinstance(value, str) else ""


def first(attributes: Mapping[str, Any], keys: Iterable[str]) -> Any:
    """Return the value of the first of `keys` that is there, or None."""
    for key in keys:
        if key in attributes:
            return attributes[key]
    return None


def first_text(attributes: Mapping[str, Any], keys: Iterable[str]) -> str:
    """Return the first text under one of `keys` that is not empty, or an empty one."""
    for key in keys:
        if key in attributes:
            value = attributes[key]
            if value and isinstance(value, str):
                return value
    return ""


def first_count(attributes: Mapping[str, Any], keys: Iterable[str]) -> int | None:
    """Return the first whole number under one of `keys`. It may be written as a float or as digits."""
    for key in keys:
        if key not in attributes:
            continue
        value = attributes[key]
        if type(value) is int:
            return value
        if isinstance(value, float) and value.is_integer():
            return int(value)
        if isinstance(value, str) and value.isdecimal() and len(value) <= _MAX_COUNT_DIGITS:
            return int(value)
    return None


def tokens_in(usage: Any) -> Tokens:
    """Return the counts in a provider's `usage` object, which may still be JSON text."""
    counts = as_object(usage)
    input_tokens = first_count(counts, ("prompt_tokens", "input_tokens"))
    output_tokens = first_count(counts, ("completion_tokens", "output_tokens"))
    return input_tokens, output_tokens


def name_or_title(text: str) -> str:
    """Return a part of a span's name if it is a name, or a title like `Support agent`. Otherwise an empty text."""
    if text.isascii() and text.rpartition(" ")[2].lower() in _TITLES:
        return as_given_name(text)
    return as_name(text)


def words(text: str, prefix: str = "") -> tuple[str, ...]:
    """Split a list of keys at its white space, and put `prefix` before each."""
    return tuple([prefix + word for word in text.split()])
