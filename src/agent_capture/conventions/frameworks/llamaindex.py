"""LlamaIndex under OpenInference. No span has the kind AGENT, and most payloads are reprs."""

from __future__ import annotations

import re
from types import MappingProxyType
from typing import Any

from agent_capture.conventions.openinference import OpenInferenceReader
from agent_capture.conventions.payloads import Decoder
from agent_capture.conventions.reader import Kind, first_text
from agent_capture.model.step import Step

# At the very end of an event's repr, where no user's text can be.
_AGENT_NAME = r"current_agent_name='([^'\\]{1,128})'\)(?:\"\})?$"
_CONTEXT_REPR = r"<[\w.]*Context object at 0x"


class LlamaIndexReader(OpenInferenceReader):
    scopes = ("openinference.instrumentation.llama_index",)
    loggers = ("llama_index",)

    exceptions = MappingProxyType({"WorkflowCancelledByUser": "cancelled", "WaitingForEvent": "interrupted"})
    traces_tools = True

    def kind(self, step: Step) -> Kind | None:
        owner, _, method = step.span.name.rpartition(".")
        if method == "run" and owner != "IngestionPipeline":
            return "workflow"
        return "other" if method.startswith("_prepare") else super().kind(step)

    def agent_name(self, step: Step) -> str:
        if not step.span.name.endswith((".setup_agent", ".run_agent_step")):
            return ""
        tails = (first_text(step.attributes, (key,))[-160:] for key in ("input.value", "output.value"))
        return next((match[1] for tail in tails if (match := re.search(_AGENT_NAME, tail))), "")

    def workflow_name(self, step: Step) -> str:
        return super().workflow_name(step).removesuffix(".run")

    def input(self, step: Step, decode: Decoder) -> Any:
        return None if self.kind(step) == "workflow" else super().input(step, decode)

    def output(self, step: Step, decode: Decoder) -> Any:
        value = None if self.kind(step) == "workflow" else super().output(step, decode)
        return value.removeprefix("assistant: ") if isinstance(value, str) else value

    def arguments(self, step: Step, decode: Decoder) -> Any:
        arguments = super().arguments(step, decode)
        if not isinstance(arguments, dict):
            return arguments
        return {name: value for name, value in arguments.items() if not _is_context(value)}

    def unwrap(self, result: Any, decode: Decoder) -> Any:
        return result.get("raw_output", result) if isinstance(result, dict) and "tool_name" in result else result

    def plain_answer(self, reply: str) -> str:
        _, found, answer = reply.partition("\nAnswer:")
        return answer.strip() if found and reply.lstrip("`\n ").startswith("Thought:") else reply


def _is_context(value: Any) -> bool:
    return isinstance(value, str) and re.match(_CONTEXT_REPR, value) is not None
