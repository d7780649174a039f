"""smolagents under OpenInference."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from agent_capture.core.names import as_given_name
from agent_capture.core.step import Step
from agent_capture.readers.base import Ending, first_text, words
from agent_capture.readers.payloads import Decoder, as_object, member
from agent_capture.readers.quirks import Quirks
from agent_capture.readers.reprs import from_literal
from agent_capture.readers.vocabularies.openinference import OpenInferenceReader

_FINAL_STEP = "FinalAnswerStep(output="
_RUN_RESULT = r"(?s)RunResult\(output=(.*?), state='\w{1,32}', (?:steps|messages)="


class SmolagentsReader(OpenInferenceReader):
    scopes = ("openinference.instrumentation.smolagents",)
    loggers = ("smolagents",)
    safe_keys = frozenset(words("smolagents.max_steps smolagents.tools_names"))
    content_prefixes = words("task additional_args managed_agents", "smolagents.")

    quirks = Quirks(traces_tools=True, plain_question=lambda prompt: prompt.removeprefix("New task:\n"))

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
        if self.kind(step) != "agent" or not isinstance(task := member(value, "task"), str):
            return value
        images = value.get("images")
        return task + "\n[image]" * (len(images) if isinstance(images, list) else 0)

    def output(self, step: Step, decode: Decoder) -> Any:
        if self.kind(step) != "agent":
            return super().output(step, decode)
        text = first_text(step.attributes, ("output.value",))
        if '"stream": true' not in first_text(step.attributes, ("input.value",)):
            if not text.startswith("RunResult("):
                return decode.text(text)
            return from_literal(match[1]) if (match := re.match(_RUN_RESULT, text)) else None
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
        return dict(zip(names, arguments, strict=False)) | named if len(arguments) <= len(names) else arguments
