"""LangChain and LangGraph for JavaScript, under OpenInference."""

import re
from typing import Any

from agent_capture.core.step import Step
from agent_capture.readers.base import Kind, exception_text, first_text
from agent_capture.readers.frameworks.langchain import LangChainOpenInferenceReader
from agent_capture.readers.payloads import Decoder
from agent_capture.readers.quirks import Quirks

# An error is recorded as its message, an empty line and its stack, which starts with its name.
_STACK_START = re.compile(r"\n\n(\w{1,100}): ")


def _error_type(step: Step) -> str | None:
    match = _STACK_START.search(exception_text(step))
    return match[1] if match else None


class LangChainJSReader(LangChainOpenInferenceReader):
    """As for Python, but its JSON has no spaces and its errors have no type."""

    scopes = ("@arizeai/openinference-instrumentation-langchain",)
    quirks = Quirks(error_type=_error_type)

    def kind(self, step: Step) -> Kind | None:
        kind = super().kind(step)
        is_agent = f'"lc_agent_name":"{step.span.name}"' in first_text(step.attributes, ("metadata",))
        return "agent" if is_agent and kind == "other" else kind

    def result(self, step: Step, decode: Decoder) -> Any:
        match super().result(step, decode):
            case {"output": {"kwargs": {"tool_call_id": _} as message}}:
                return {**message, "type": "tool"}
            case {"output": returned, **others} if not others:
                return returned
            case result:
                return result
