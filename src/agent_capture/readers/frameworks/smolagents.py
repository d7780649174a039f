"""smolagents under OpenInference."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from agent_capture.core.names import as_given_name
from agent_capture.core.step import Step
from agent_capture.readers.base import Ending, exception_text, first_text, words
from agent_capture.readers.payloads import Decoder, as_object, member
from agent_capture.readers.quirks import Quirks
from agent_capture.readers.reprs import from_literal
from agent_capture.readers.vocabularies.openinference import OpenInferenceReader

_FINAL_STEP = "FinalAnswerStep(output="
_RUN_RESULT = r"(?s)RunResult\(output=(.*?), state='\w{1,32}', (?:steps|messages)="


def _is_streamed(agent: Step) -> bool:
    return '"stream": true' in first_text(agent.attributes, ("input.value",))


def _is_fatal(step: Step) -> bool:
    """An agent goes on after any other error of its own. Only a blocking run leaves its span open."""
    is_model_error = exception_text(step, "exception.type").endswith("AgentGenerationError")
    return is_model_error and step.parent is not None and not _is_streamed(step.parent)


def _task_in(prompt: str) -> str:
    return prompt.removeprefix("New task:\n")


class SmolagentsReader(OpenInferenceReader):
    """An agent's span has a span for each step below it, and its output may be a repr."""

    scopes = ("openinference.instrumentation.smolagents",)
    loggers = ("smolagents",)
    safe_keys = frozenset(words("smolagents.max_steps smolagents.tools_names"))
    content_prefixes = words("task additional_args managed_agents", "smolagents.")

    quirks = Quirks(traces_tools=True, is_fatal=_is_fatal, plain_question=_task_in)

    def supersedes(self, step: Step, run: Iterable[Step]) -> bool:
        # A managed agent starts while a step of its manager is open.
        siblings = (each for each in run if each.parent is step.parent)
        return self.kind(step) == "agent" and all(each.span.end_time is not None for each in siblings)

    def ending(self, step: Step) -> Ending | None:
        # A streamed run records its exception and then says OK.
        raised = self.kind(step) == "agent" and any(event.name == "exception" for event in step.span.events)
        return "failed" if raised else None

    def agent_name(self, step: Step) -> str:
        return as_given_name(step.span.name.removesuffix(".run")) if self.kind(step) == "agent" else ""

    def input(self, step: Step, decode: Decoder) -> Any:
        value = super().input(step, decode)
        task, images = member(value, "task"), member(value, "images")
        if self.kind(step) != "agent" or not isinstance(task, str):
            return value
        if isinstance(images, list):
            return task + "\n[image]" * len(images)
        return task

    def output(self, step: Step, decode: Decoder) -> Any:
        if self.kind(step) != "agent":
            return super().output(step, decode)
        text = first_text(step.attributes, ("output.value",))
        if not _is_streamed(step):
            if not text.startswith("RunResult("):
                return decode.text(text)
            match = re.match(_RUN_RESULT, text)
            return from_literal(match[1]) if match else None
        # The reprs of all that was streamed, one after another.
        _, found, last = text.rpartition(_FINAL_STEP)
        return from_literal(last[:-1]) if found else None

    def arguments(self, step: Step, decode: Decoder) -> Any:
        arguments = super().arguments(step, decode)
        if not isinstance(arguments, list):
            return arguments
        # Generated code passes arguments by position.
        named = arguments.pop() if arguments and isinstance(arguments[-1], dict) else {}
        names = as_object(step.attributes.get("tool.parameters"))
        if not named.keys() <= names.keys():
            arguments, named = [*arguments, named], {}
        if len(arguments) > len(names):
            return arguments
        return dict(zip(names, arguments, strict=False)) | named
