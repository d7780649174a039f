"""DSPy, under OpenInference."""

from typing import Any

from agent_capture.core.json_values import json_text
from agent_capture.core.names import as_given_name
from agent_capture.core.step import Step
from agent_capture.readers.base import Kind, tokens_in
from agent_capture.readers.payloads import Decoder, member
from agent_capture.readers.quirks import Quirks, Tokens
from agent_capture.readers.reprs import from_repr
from agent_capture.readers.vocabularies.openinference import OpenInferenceReader

# What the built-in modules add to a prediction, beside the fields of its signature.
_WORKING_NOTES = frozenset({"reasoning", "trajectory", "history", "termination_reason"})


def _tokens(step: Step, found: Tokens) -> Tokens:
    """Return the counts in the repr of a model's response, if that has any."""
    reader = DSPyReader()
    usage = member(reader.output(step, Decoder()), "usage")
    if reader.kind(step) != "model" or not isinstance(usage, dict):
        return found
    return tokens_in(usage)


class DSPyReader(OpenInferenceReader):
    """The outermost module is the run. Spans are named after a method, and model calls hold Python reprs."""

    scopes = ("openinference.instrumentation.dspy",)
    loggers = ("dspy",)
    quirks = Quirks(tokens=_tokens, traces_tools=True)

    def kind(self, step: Step) -> Kind | None:
        is_outermost = step.parent is None or step.parent.scope != step.scope
        if is_outermost and step.attributes.get(self.kind_key) == "CHAIN":
            return "workflow"
        return super().kind(step)

    def own_name(self, step: Step) -> str:
        return as_given_name(step.span.name.rpartition(".")[0])

    def input(self, step: Step, decode: Decoder) -> Any:
        arguments = super().input(step, decode)
        if self.kind(step) == "model":
            return _parsed(member(arguments, "prompt"), "Request") or arguments
        # A module that takes any keywords has them under the name of that parameter.
        return member(arguments, "input_args") or member(arguments, "kwargs") or arguments

    def output(self, step: Step, decode: Decoder) -> Any:
        value = super().output(step, decode)
        if self.kind(step) == "model":
            return _parsed(value, "Response") or value
        if not isinstance(value, dict):
            return value
        fields = {name: field for name, field in value.items() if name not in _WORKING_NOTES}
        answers = list(fields.values())
        if len(answers) == 1 and isinstance(answers[0], str):
            return answers[0]
        return json_text(fields or value)


def _parsed(text: Any, class_name: str) -> Any:
    """Return the fields in the repr of an object of this class, or None for anything else."""
    if isinstance(text, str) and text.startswith(f"{class_name}("):
        return from_repr(text)
    return None
