"""Haystack's own tracing, through its OpenTelemetry tracer."""

from collections.abc import Iterable, Mapping
from typing import Any

from agent_capture.core.step import Step
from agent_capture.readers.base import (
    Ending,
    Kind,
    Reader,
    first,
    first_text,
    has_model_call,
    text_at,
    tokens_in,
    words,
)
from agent_capture.readers.payloads import Decoder, as_object
from agent_capture.readers.quirks import Marks, Quirks, Tokens

_KIND_OF_NAME: dict[str, Kind] = {
    "haystack.agent.run": "agent",
    "haystack.agent.step.llm": "model",
    "haystack.agent.step.tool": "tool",
    "haystack.agent.hook": "aside",
    "haystack.pipeline.run": "workflow",
}


def _reply_metadata(step: Step) -> Mapping[str, Any]:
    """Return a generator's metadata, which is in each chat message, or beside plain texts."""
    output = as_object(first(step.attributes, HaystackReader.output_keys))
    match output.get("meta") or output.get("replies"):
        case [{"meta": dict(about)}, *_] | [dict(about), *_]:
            return about
    return {}


def _model(step: Step, _: str) -> str:
    return first_text(_reply_metadata(step), ("model",))


def _tokens(step: Step, _: Tokens) -> Tokens:
    return tokens_in(_reply_metadata(step).get("usage"))


class HaystackReader(Reader):
    """Reads spans by their names. The model, its tokens and its finish reason are only inside the reply."""

    scopes = ("haystack",)
    loggers = ("haystack_integrations", "haystack_experimental")
    key_prefixes = ("haystack.",)
    safe_keys = frozenset(
        words(
            """
            tool.name tool.call.id tool.error agent.exit_conditions agent.hook.point agent.hook.name agent.hook.type
            agent.hook.compaction.strategy agent.hook.human_in_the_loop.strategy.type
            agent.hook.human_in_the_loop.strategy.decision component.name component.type
            component.fully_qualified_type pipeline.execution_mode
            """,
            "haystack.",
        )
    )
    numeric_prefixes = words(
        "agent.step agent.max_steps agent.hook.compaction. component.visits pipeline.max_runs_per_component",
        "haystack.",
    )
    content_prefixes = ("haystack.agent.step.",)

    tool_name_keys = ("haystack.tool.name",)
    input_keys = words("agent.input agent.step.llm.input component.input pipeline.input_data", "haystack.")
    output_keys = words("agent.output agent.step.llm.output component.output", "haystack.")
    argument_keys = ("haystack.agent.step.tool.input",)
    result_keys = ("haystack.agent.step.tool.output",)
    content_switch = "HAYSTACK_CONTENT_TRACING_ENABLED=true"
    # The application may hand Haystack a tracer of any name.
    quirks = Quirks(marks=Marks(name_prefixes=("haystack.",)), model=_model, tokens=_tokens, traces_tools=True)

    def kind(self, step: Step) -> Kind | None:
        component = text_at(step, "haystack.component.type")
        if component.endswith("Generator"):
            return "model"
        if component.endswith("Retriever"):
            return "retriever"
        return _KIND_OF_NAME.get(step.span.name, "other")

    def is_run(self, step: Step, below: Iterable[Step]) -> bool | None:
        # Pipelines also index documents.
        if self.kind(step) == "workflow":
            return has_model_call(self, step, below)
        return super().is_run(step, below)

    def ending(self, step: Step) -> Ending | None:
        return "failed" if step.attributes.get("haystack.tool.error") else None

    def agent_name(self, step: Step) -> str:
        # An agent has a name only as a pipeline's component.
        if self.kind(step) != "agent" or step.parent is None:
            return ""
        return text_at(step.parent, "haystack.component.name")

    def input(self, step: Step, decode: Decoder) -> Any:
        value = super().input(step, decode)
        # A streaming callback cannot be written as JSON, so then the whole input is a Python repr.
        if isinstance(value, dict) and isinstance(value.get("messages"), list):
            return [_as_serialised(message) for message in value["messages"]]
        if self.kind(step) != "workflow" or not isinstance(value, dict):
            return value
        # A pipeline's inputs are grouped by component.
        groups = [group for group in value.values() if isinstance(group, dict)]
        return {name: given for group in groups for name, given in group.items()}


def _as_serialised(message: Any) -> Any:
    """Return a chat message that was read from its repr as `to_dict` would have written it."""
    match message:
        case {"_role": role, "_content": list(parts)}:
            return {"role": role, "content": [_as_serialised_part(part) for part in parts]}
    return message


def _as_serialised_part(part: Any) -> Any:
    match part:
        case {"origin": _}:
            return {"tool_call_result": part}
        case {"tool_name": _}:
            return {"tool_call": part}
    return part
