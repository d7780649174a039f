"""The interface that each vocabulary and each framework's quirks implement."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Any, Literal

from agent_capture.core.step import Step
from agent_capture.readers.payloads import Decoder

Kind = Literal["agent", "workflow", "model", "tool", "aside", "other"]
"""An aside is work, such as a guardrail's, whose messages are neither the run's question nor its answer."""
Ending = Literal["completed", "failed", "cancelled", "interrupted"]

UNNAMED_TOOL = "tool"
UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"

_NOTHING: Mapping[str, Any] = MappingProxyType({})
_TITLES = ("agent", "assistant", "workflow", "team", "crew", "tool")


class Loose(str):
    """An agent's text that may hold more than the question, or more before the answer. A model call's narrows it."""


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
    kinds: Mapping[str, Kind] = _NOTHING
    """What its values mean. Any other value is "other"."""
    agent_name_keys: tuple[str, ...] = ()
    workflow_name_keys: tuple[str, ...] = ()
    tool_name_keys: tuple[str, ...] = ()
    call_id_keys: tuple[str, ...] = ()
    input_keys: tuple[str, ...] = ()
    output_keys: tuple[str, ...] = ()
    argument_keys: tuple[str, ...] = ()
    result_keys: tuple[str, ...] = ()
    model_keys: tuple[str, ...] = ()
    input_token_keys: tuple[str, ...] = ()
    output_token_keys: tuple[str, ...] = ()
    cost_keys: tuple[str, ...] = ()
    finish_reason_keys: tuple[str, ...] = ()
    response_id_keys: tuple[str, ...] = ()
    definition_prefixes: tuple[str, ...] = ()
    """The attributes that list the tools that a model was offered."""
    request_keys: Mapping[str, str] = _NOTHING
    """What a model request holds besides its messages, as field name and attribute. For debug capture."""
    user_keys: tuple[str, ...] = ()
    """Looked for on every span and log record of a run, on the spans around it, and in baggage."""
    session_keys: tuple[str, ...] = ()
    exceptions: Mapping[str, Ending] = _NOTHING
    """Exception classes, by name, that do not mean failure, on whichever span they turn up."""
    content_switch: str = "the instrumentation's content option"
    """What turns content on, for the warning that runs arrive without it."""

    # How the instrumentation behaves.

    says_kind_late: bool = False
    """A span may get its `kind_key` only as it ends."""
    leaves_runs_open: bool = False
    """A run's span may stay open and current after the run, so `supersedes` is asked about spans of its scopes."""
    ends_runs_early: bool = False
    """A run may go on after its span has ended, so `is_over` is asked."""
    traces_tools: bool = False
    """Every tool call has a span. Otherwise a run with no tool span takes its calls from the messages."""
    traces_unknown_tools: bool = False
    """A call to a tool that does not exist may have a span too, so `is_unknown_tool` is asked about each."""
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
    is_closed_early: bool = False
    """Applications stop iterating once they have the answer, so `GeneratorExit` after it is no cancellation."""

    def kind(self, step: Step) -> Kind | None:
        """What the span is. None if it has not said. Also called on the application's thread: parse nothing."""
        value = step.attributes.get(self.kind_key)
        return self.kinds.get(value, "other") if isinstance(value, str) else None

    def is_run(self, step: Step, below: Iterable[Step]) -> bool | None:
        """Whether `step` is an agent or workflow. None: it is still open and has not said yet."""
        kind = self.kind(step)
        if kind is None and self.says_kind_late and step.span.end_time is None:
            return None
        return kind == "agent" or kind == "workflow"

    def supersedes(self, step: Step, run: Iterable[Step]) -> bool:
        """Whether `step`, starting directly under an open run's root, shows that run to be over."""
        return False

    def is_over(self, root: Step, step: Step, run: Iterable[Step]) -> bool:
        """Whether the run is over, now that its root and `step`, which may be the root, have ended."""
        return True

    def is_sequel(self, step: Step) -> bool:
        """Whether a model span only reports the reply to a call whose own span ended before its stream."""
        return False

    def safe_name(self, step: Step) -> str | None:
        """The name to export, where this instrumentation puts users' text in a span's name."""
        return None

    def is_unknown_tool(self, step: Step, failed: bool = False) -> bool:
        """Whether this is a call to a tool that does not exist. The model wrote its name, so that is content.

        `failed` says that the call is known to have failed, perhaps only by its result.
        """
        name, span = first_text(step.attributes, self.tool_name_keys), step.span
        if not name and span.name.startswith("execute_tool "):
            name = span.name.partition(" ")[2]
        # No model provider takes a tool with prose for a name.
        is_prose = bool(name) and (" " in name or not as_name(name))
        return is_prose and (
            failed or span.end_time is None or not span.status.is_ok or "error.type" in step.attributes
        )

    def safe_value(self, text: str) -> str:
        """With `safe_name`: what to export for a text under a safe key, where users' text gets into those too."""
        return text

    def watch(self) -> None:
        """Hook into the framework, for what no span says. Called for each new tracer and provider, so do it once."""

    def ending(self, step: Step) -> Ending | None:
        """How the span ended, where something other than its status says so."""
        return None

    def confirms_pause(self, root: Step, decode: Decoder) -> bool:
        """With `pauses_before_tools`: whether the run's unanswered tool request is indeed waiting for approval."""
        return True

    def agent_name(self, step: Step) -> str:
        """The agent that the span is, or works for. It goes into every record, so it must not hold content."""
        return first_text(step.attributes, self.agent_name_keys)

    def workflow_name(self, step: Step) -> str:
        """What to call a run in which no span names an agent."""
        return first_text(step.attributes, self.workflow_name_keys) or self.own_name(step)

    def tool_name(self, step: Step) -> str:
        return first_text(step.attributes, self.tool_name_keys) or self.own_name(step)

    def own_name(self, step: Step) -> str:
        """The span's name, as a name for a record. "" where it may hold a user's text."""
        name = step.span.name
        return as_given_name(name) if name.istitle() else as_name(name)

    def call_id(self, step: Step) -> str:
        return first_text(step.attributes, self.call_id_keys)

    def input(self, step: Step, decode: Decoder) -> Any:
        """What an agent or a model was given: a text, or messages in any common shape. None if not recorded."""
        return decode(first(step.attributes, self.input_keys))

    def output(self, step: Step, decode: Decoder) -> Any:
        """What an agent or a model gave back, likewise."""
        return decode(first(step.attributes, self.output_keys))

    def arguments(self, step: Step, decode: Decoder) -> Any:
        return decode.value(first(step.attributes, self.argument_keys))

    def result(self, step: Step, decode: Decoder) -> Any:
        """A tool's result, with any envelope that may hold an error flag still on."""
        return decode.value(first(step.attributes, self.result_keys))

    def unwrap(self, result: Any, decode: Decoder) -> Any:
        """The tool's own return value, from `result` or from what the model was told."""
        return result

    def plain_question(self, prompt: str) -> str:
        """The user's words in a prompt that the framework has built around them."""
        return prompt

    def plain_answer(self, reply: str) -> str:
        """The answer in a model's reply, without what the framework told it to write around it."""
        return reply

    def tokens(self, step: Step) -> tuple[int | None, int | None]:
        """Input and output tokens."""
        attributes = step.attributes
        return first_count(attributes, self.input_token_keys), first_count(attributes, self.output_token_keys)

    def cost(self, step: Step) -> Any:
        return first(step.attributes, self.cost_keys)

    def labels(self, step: Step) -> Mapping[str, Any]:
        """What the application attached to the run inside one attribute. The ids are looked for here too."""
        return _NOTHING


def overriding(readers: Iterable[Reader], method: str) -> tuple[Reader, ...]:
    return tuple(reader for reader in readers if getattr(type(reader), method) is not getattr(Reader, method))


def first(attributes: Mapping[str, Any], keys: Iterable[str]) -> Any:
    for key in keys:
        if key in attributes:
            return attributes[key]
    return None


def first_text(attributes: Mapping[str, Any], keys: Iterable[str]) -> str:
    for key in keys:
        value = attributes.get(key)
        if value and isinstance(value, str):
            return value
    return ""


def first_count(attributes: Mapping[str, Any], keys: Iterable[str]) -> int | None:
    for key in keys:
        value = attributes.get(key)
        if type(value) is int:
            return value
        if isinstance(value, float) and value.is_integer():
            return int(value)
        if isinstance(value, str) and value.isdecimal() and len(value) < 19:
            return int(value)
    return None


def as_name(text: str) -> str:
    """A text that may be a user's, if it is spelt like a name in source code or like `Support Agent`. Else ""."""
    *others, last = text[:129].split(" ")
    is_name = text.isascii() and (not others or last.lower() in _TITLES)
    return as_given_name(text) if is_name else ""


def as_given_name(text: str) -> str:
    """A text where a framework puts the name that a developer gave, in any script. "" if it is prose after all."""
    if text.isidentifier():
        return text if len(text) <= 128 else ""
    spelt = "".join(["_" if character in " -.:/" else character for character in text[:129]])
    return text if len(text) <= 128 and text.count(" ") < 4 and f"_{spelt}".isidentifier() else ""


def words(text: str, prefix: str = "") -> tuple[str, ...]:
    """A list of keys, written compactly."""
    return tuple([prefix + word for word in text.split()])
