"""LlamaIndex under OpenInference and OpenLLMetry."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import islice
from typing import Any

from agent_capture.core.step import Step
from agent_capture.readers.base import Kind, Reader, text_at, words
from agent_capture.readers.payloads import Decoder, member
from agent_capture.readers.quirks import Quirks
from agent_capture.readers.vocabularies.openinference import OpenInferenceReader
from agent_capture.readers.vocabularies.openllmetry import OpenLLMetryReader

# At the very end of an event's repr or JSON, where no user's text can be.
_AGENT_NAME = r"""current_agent_name(?:='|": ")([^'"\\]{1,128})(?:'\)|"\}|'\)"\})$"""
_CONTEXT_REPR = r"<[\w.]*Context object at 0x"
# An agent's first step is among the first spans of its run.
_SPANS_SEARCHED = 4


def _react_answer(reply: str) -> str:
    """Return what follows `Answer:` in a ReAct agent's reply. Any other reply is returned as it is."""
    _, found, answer = reply.partition("\nAnswer:")
    if found and reply.lstrip("`\n ").startswith("Thought:"):
        return answer.strip()
    return reply


class _LlamaIndex(Reader):
    """What holds of LlamaIndex under any instrumentation."""

    loggers = words("llama_index workflows.verbose workflows.runtime")
    exceptions = {"WorkflowCancelledByUser": "cancelled", "WaitingForEvent": "interrupted"}
    quirks = Quirks(traces_tools=True, plain_answer=_react_answer)

    def unwrap(self, result: Any, decode: Decoder) -> Any:
        if isinstance(result, dict) and "tool_name" in result:
            return result.get("raw_output", result)
        return result


class LlamaIndexReader(_LlamaIndex, OpenInferenceReader):
    """Reads LlamaIndex under OpenInference. No span has the kind AGENT, and most payloads are reprs."""

    scopes = ("openinference.instrumentation.llama_index",)

    def kind(self, step: Step) -> Kind | None:
        owner, _, method = step.span.name.rpartition(".")
        if method == "run" and owner != "IngestionPipeline":
            return "workflow"
        return "other" if method.startswith("_prepare") else super().kind(step)

    def agent_name(self, step: Step) -> str:
        if not step.span.name.endswith((".setup_agent", ".run_agent_step")):
            return ""
        return _agent_in(text_at(step, "input.value"), text_at(step, "output.value"))

    def workflow_name(self, step: Step) -> str:
        return super().workflow_name(step).removesuffix(".run")

    def input(self, step: Step, decode: Decoder) -> Any:
        return None if self.kind(step) == "workflow" else super().input(step, decode)

    def output(self, step: Step, decode: Decoder) -> Any:
        if self.kind(step) == "workflow":
            return None
        value = super().output(step, decode)
        return value.removeprefix("assistant: ") if isinstance(value, str) else value

    def arguments(self, step: Step, decode: Decoder) -> Any:
        arguments = super().arguments(step, decode)
        if not isinstance(arguments, dict):
            return arguments
        return {name: value for name, value in arguments.items() if not _is_context_repr(value)}


class LlamaIndexOpenLLMetryReader(_LlamaIndex, OpenLLMetryReader):
    """Reads LlamaIndex under OpenLLMetry. An agent's steps are tasks, whose outputs are its events."""

    scopes = ("opentelemetry.instrumentation.llamaindex",)
    content_prefixes = ("tool.arguments",)

    tool_name_keys = ("tool.name", *OpenLLMetryReader.tool_name_keys)
    argument_keys = ("tool.arguments", *OpenLLMetryReader.argument_keys)
    traces_unknown_tools = True
    ends_runs_early = True

    def kind(self, step: Step) -> Kind | None:
        output = _event_json(step)
        if output.startswith('{"input": [') and _agent_in(output):
            return "agent"  # The step that gathers an agent's messages.
        return "tool" if "tool.name" in step.attributes else super().kind(step)

    def is_run(self, step: Step, below: Iterable[Step]) -> bool | None:
        return step.attributes.get(self.kind_key) != "task" and super().is_run(step, below)

    def is_over(self, root: Step, step: Step, run: Iterable[Step]) -> bool:
        # A streaming agent's span is ended with its first model stream, and gets no output.
        if step is not root:
            is_last_step = _event_json(step).startswith('{"result":') or not step.span.status.is_ok
            return step.parent is root and is_last_step
        may_have_output = _event_json(root) or root.content_dropped
        if may_have_output or root.raised or not root.span.status.is_ok:
            return True
        return not any(self.kind(each) == "agent" for each in islice(run, _SPANS_SEARCHED))

    def is_unknown_tool(self, step: Step, failed: bool = False) -> bool:
        name = text_at(step, "tool.name")
        if not name:
            return False
        # A tool that raises has its error as `raw_output`.
        return " " in name or '"raw_output": null, "is_error": true}' in _event_json(step)[-80:]

    def agent_name(self, step: Step) -> str:
        return _agent_in(_event_json(step)) or super().agent_name(step)

    def input(self, step: Step, decode: Decoder) -> Any:
        event = _event_json(step)
        if _agent_in(event):
            return decode(event)
        return super().input(step, decode)

    def output(self, step: Step, decode: Decoder) -> Any:
        value = super().output(step, decode)
        return member(member(value, "result"), "response") or value

    def result(self, step: Step, decode: Decoder) -> Any:
        result = super().result(step, decode)
        return member(result, "tool_output") or result


def _event_json(step: Step) -> str:
    return text_at(step, "traceloop.entity.output")


def _agent_in(*events: str) -> str:
    """Return the name of the agent that one of these recorded events says is at work."""
    for event in events:
        match = re.search(_AGENT_NAME, event[-160:])
        if match:
            return match[1]
    return ""


def _is_context_repr(value: Any) -> bool:
    return isinstance(value, str) and re.match(_CONTEXT_REPR, value) is not None
