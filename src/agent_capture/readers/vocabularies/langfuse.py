"""Langfuse's observations."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from agent_capture.core.names import as_given_name
from agent_capture.core.step import Step
from agent_capture.readers.base import Ending, Reader, first, first_count, under_prefix, words
from agent_capture.readers.payloads import Decoder, as_object, call_arguments
from agent_capture.readers.quirks import Quirks, Tokens


def _labels(step: Step) -> Mapping[str, Any]:
    decode = Decoder()
    found = under_prefix(step.attributes, "langfuse.trace.metadata.", "langfuse.observation.metadata.")
    return {name: decode.value(value) for name, value in found.items()}


def _cost(step: Step, _: Any) -> Any:
    """Return the total of an observation's costs, or their sum if it gives no total."""
    costs = as_object(step.attributes.get("langfuse.observation.cost_details"))
    if "total" in costs:
        return costs["total"]
    parts = [cost for cost in costs.values() if isinstance(cost, (int, float))]
    return sum(parts) if parts else None


def _tokens(step: Step, _: Tokens) -> Tokens:
    usage = as_object(step.attributes.get("langfuse.observation.usage_details"))
    return _count(usage, "input", "prompt_tokens"), _count(usage, "output", "completion_tokens")


def _count(usage: Mapping[str, Any], side: str, openai_key: str) -> int | None:
    """Return one side's tokens. `input` and `output` leave out those with a key like `input_cache_read`."""
    rest = first_count(usage, (side,))
    if rest is None:
        return first_count(usage, (f"{side}_tokens", openai_key))
    # A priority tier's count is of the same tokens once more.
    parts = (key for key in usage if side in key and key not in (side, f"{side}_tokens") and "priority" not in key)
    return rest + sum(first_count(usage, (key,)) or 0 for key in parts)


class LangfuseReader(Reader):
    """Each span is an observation, whose type says what it is. Usage and cost are JSON objects."""

    scopes = ("langfuse-sdk",)
    loggers = ("langfuse",)
    # It also puts trace names, tags and metadata on ordinary spans.
    key_prefixes = words("observation. trace.input trace.output experiment.item.", "langfuse.")
    safe_keys = frozenset(
        words(
            """
            observation.type observation.level observation.model.name observation.usage_details
            observation.cost_details observation.completion_start_time observation.prompt.name
            observation.prompt.version environment release version trace.name trace.public user.id session.id
            internal.as_root internal.is_app_root experiment.id experiment.name experiment.dataset.id
            experiment.item.id experiment.item.root_observation_id
            """,
            "langfuse.",
        )
    )
    content_prefixes = words(
        """
        observation.input observation.output observation.status_message observation.model.parameters trace.input
        trace.output experiment.item.expected_output
        """,
        "langfuse.",
    )

    kind_key = "langfuse.observation.type"
    kinds = {
        "agent": "agent",
        "generation": "model",
        "tool": "tool",
        "retriever": "retriever",
        "guardrail": "aside",
        "evaluator": "aside",
    }
    input_keys = words("langfuse.observation.input langfuse.trace.input")
    output_keys = words("langfuse.observation.output langfuse.trace.output")
    argument_keys = ("langfuse.observation.input",)
    result_keys = ("langfuse.observation.output",)
    model_keys = ("langfuse.observation.model.name",)
    user_keys = ("langfuse.user.id", "langfuse_user_id")
    session_keys = ("langfuse.session.id", "langfuse_session_id")
    content_switch = "capture_input and capture_output of @observe, and LANGFUSE_OBSERVE_DECORATOR_IO_CAPTURE_ENABLED"
    says_kind_late = True
    quirks = Quirks(tokens=_tokens, cost=_cost, labels=_labels, alters_arguments=True)

    def ending(self, step: Step) -> Ending | None:
        return "failed" if step.attributes.get("langfuse.observation.level") == "ERROR" else None

    def agent_name(self, step: Step) -> str:
        return self.own_name(step) if self.kind(step) == "agent" else ""

    def own_name(self, step: Step) -> str:
        # An observation has no other name, but the application may build it from anything.
        if " " in step.span.name:
            return super().own_name(step)
        return as_given_name(step.span.name)

    def input(self, step: Step, decode: Decoder) -> Any:
        return decode.unquoted(first(step.attributes, self.input_keys))

    def output(self, step: Step, decode: Decoder) -> Any:
        return decode.unquoted(first(step.attributes, self.output_keys))

    def arguments(self, step: Step, decode: Decoder) -> Any:
        return call_arguments(super().arguments(step, decode))
