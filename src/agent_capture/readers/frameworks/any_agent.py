"""Mozilla's any-agent."""

from typing import Any

from agent_capture.core.step import Step
from agent_capture.readers.base import Kind
from agent_capture.readers.payloads import Decoder, member
from agent_capture.readers.quirks import Marks, Quirks
from agent_capture.readers.vocabularies.genai import GenAIReader


class AnyAgentReader(GenAIReader):
    """The GenAI conventions, with an operation and keys of its own."""

    scopes = ("any_agent",)
    argument_keys = ("gen_ai.tool.args",)
    result_keys = ("gen_ai.output",)
    # Its own trace files have no scopes.
    quirks = Quirks(marks=Marks(keys=("gen_ai.output",), operations=("call_llm",)))

    def kind(self, step: Step) -> Kind | None:
        return "model" if step.attributes.get(self.kind_key) == "call_llm" else super().kind(step)

    def output(self, step: Step, decode: Decoder) -> Any:
        """Return the model's tool requests, or else its text, which stays one if it is a structured answer."""
        recorded = step.attributes.get("gen_ai.output")
        requests = decode(recorded)
        are_tool_requests = isinstance(requests, list) and all(member(each, "tool.name") for each in requests)
        if not requests or not are_tool_requests:
            return decode.text(recorded)
        calls = [{"name": each["tool.name"], "arguments": each.get("tool.args")} for each in requests]
        return {"role": "assistant", "tool_calls": calls}
