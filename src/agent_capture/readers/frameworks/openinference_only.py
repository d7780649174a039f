"""Agno, BeeAI, DSPy and smolagents, which are read under their OpenInference instrumentations."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from agent_capture.core.json_values import json_text
from agent_capture.core.names import as_given_name
from agent_capture.core.step import Step
from agent_capture.readers.base import Ending, Kind, exception_text, is_outermost, text_at, tokens_in, words
from agent_capture.readers.payloads import Decoder, as_object, from_literal, from_repr, member
from agent_capture.readers.quirks import Quirks, Tokens, UntrimmedText
from agent_capture.readers.vocabularies.openinference import OpenInferenceReader

# Agno


class AgnoReader(OpenInferenceReader):
    """Reads Agno, where the input and output of an agent, a team or a workflow are plain texts."""

    scopes = ("openinference.instrumentation.agno",)
    loggers = words("agno agno-team agno-workflow")
    safe_keys = frozenset(
        words("agent team agent.id team.id run.id tools workflow.id workflow.steps_count step.type", "agno.")
    )
    content_prefixes = ("agno.workflow.description",)

    agent_name_keys = words("agent.name agno.agent agno.team")
    workflow_name_keys = ("graph.node.name",)
    quirks = Quirks(traces_tools=True, hides_failure=True, pauses_before_tools=True)

    def kind(self, step: Step) -> Kind | None:
        kind = super().kind(step)
        if kind == "other" and step.span.name.endswith((".run", ".arun")):
            return "workflow"
        return kind

    def workflow_name(self, step: Step) -> str:
        return super().workflow_name(step).removesuffix(".run").removesuffix(".arun")

    def input(self, step: Step, decode: Decoder) -> Any:
        if self.kind(step) == "model":
            return super().input(step, decode)
        text = decode.text(text_at(step, "input.value")) or ""
        # A list of messages is recorded as its texts, each on a line.
        return UntrimmedText(text) if text.endswith("\n") else text

    def output(self, step: Step, decode: Decoder) -> Any:
        if self.kind(step) == "model":
            return super().output(step, decode)
        text = decode.text(text_at(step, "output.value")) or ""
        # A streamed run has what the model said in every turn.
        return UntrimmedText(text) if self.kind(step) == "agent" else text


# BeeAI

_TASK_LABEL = "Your task: "


def _beeai_task(prompt: str) -> str:
    """Return what follows the label, before which an agent may put a context and the expected output."""
    return prompt.partition(_TASK_LABEL)[2] or prompt


class BeeAIReader(OpenInferenceReader):
    """Reads BeeAI, where each span's input is the arguments of a `run` method."""

    scopes = ("openinference.instrumentation.beeai",)
    loggers = ("beeai_framework",)
    quirks = Quirks(traces_tools=True, plain_question=_beeai_task)

    def kind(self, step: Step) -> Kind | None:
        # An event, such as a tool's error, gets a span of its parent's kind.
        if "metadata.path" in step.attributes:
            return "other"
        if "metadata.start_step" in step.attributes:
            return "workflow"
        return super().kind(step)

    def arguments(self, step: Step, decode: Decoder) -> Any:
        return member(super().arguments(step, decode), "input")


# DSPy

# What the built-in modules add to a prediction, beside the fields of its signature.
_WORKING_NOTES = frozenset({"reasoning", "trajectory", "history", "termination_reason"})


def _dspy_tokens(step: Step, found: Tokens) -> Tokens:
    """Return the counts in the repr of a model's response, if that has any."""
    reader = DSPyReader()
    usage = member(reader.output(step, Decoder()), "usage")
    if reader.kind(step) != "model" or not isinstance(usage, dict):
        return found
    return tokens_in(usage)


class DSPyReader(OpenInferenceReader):
    """Reads DSPy. The outermost module is the run, spans are named after a method, and model calls hold reprs."""

    scopes = ("openinference.instrumentation.dspy",)
    loggers = ("dspy",)
    quirks = Quirks(tokens=_dspy_tokens, traces_tools=True)

    def kind(self, step: Step) -> Kind | None:
        if is_outermost(step) and step.attributes.get(self.kind_key) == "CHAIN":
            return "workflow"
        return super().kind(step)

    def own_name(self, step: Step) -> str:
        return as_given_name(step.span.name.rpartition(".")[0])

    def input(self, step: Step, decode: Decoder) -> Any:
        arguments = super().input(step, decode)
        if self.kind(step) == "model":
            return _repr_fields(member(arguments, "prompt"), "Request") or arguments
        # A module that takes any keywords has them under the name of that parameter.
        return member(arguments, "input_args") or member(arguments, "kwargs") or arguments

    def output(self, step: Step, decode: Decoder) -> Any:
        value = super().output(step, decode)
        if self.kind(step) == "model":
            return _repr_fields(value, "Response") or value
        if not isinstance(value, dict):
            return value
        fields = {name: field for name, field in value.items() if name not in _WORKING_NOTES}
        answers = list(fields.values())
        if len(answers) == 1 and isinstance(answers[0], str):
            return answers[0]
        return json_text(fields or value)


def _repr_fields(text: Any, class_name: str) -> Any:
    """Return the fields in the repr of an object of this class, or None for anything else."""
    if isinstance(text, str) and text.startswith(f"{class_name}("):
        return from_repr(text)
    return None


# smolagents

_FINAL_STEP = "FinalAnswerStep(output="
_RUN_RESULT = r"(?s)RunResult\(output=(.*?), state='\w{1,32}', (?:steps|messages)="


def _is_streamed(agent: Step) -> bool:
    return '"stream": true' in text_at(agent, "input.value")


def _is_fatal(step: Step) -> bool:
    """Return whether a step's error has ended its run and left the run's span open.

    An agent goes on after any error of its own but the model's. A streamed run does end its span.
    """
    is_model_error = exception_text(step, "exception.type").endswith("AgentGenerationError")
    return is_model_error and step.parent is not None and not _is_streamed(step.parent)


def _smolagents_task(prompt: str) -> str:
    return prompt.removeprefix("New task:\n")


class SmolagentsReader(OpenInferenceReader):
    """Reads smolagents. An agent's span has a span for each step below it, and its output may be a repr."""

    scopes = ("openinference.instrumentation.smolagents",)
    loggers = ("smolagents",)
    safe_keys = frozenset(words("smolagents.max_steps smolagents.tools_names"))
    content_prefixes = words("task additional_args managed_agents", "smolagents.")

    quirks = Quirks(traces_tools=True, is_fatal=_is_fatal, plain_question=_smolagents_task)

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
        task = member(value, "task")
        if self.kind(step) != "agent" or not isinstance(task, str):
            return value
        images = member(value, "images")
        if isinstance(images, list):
            return task + "\n[image]" * len(images)
        return task

    def output(self, step: Step, decode: Decoder) -> Any:
        if self.kind(step) != "agent":
            return super().output(step, decode)
        text = text_at(step, "output.value")
        if _is_streamed(step):
            # The reprs of all that was streamed, one after another.
            _, found, last = text.rpartition(_FINAL_STEP)
            return from_literal(last[:-1]) if found else None
        if text.startswith("RunResult("):
            match = re.match(_RUN_RESULT, text)
            return from_literal(match[1]) if match else None
        return decode.text(text)

    def arguments(self, step: Step, decode: Decoder) -> Any:
        arguments = super().arguments(step, decode)
        if not isinstance(arguments, list):
            return arguments
        # Generated code passes arguments by position.
        named = arguments.pop() if arguments and isinstance(arguments[-1], dict) else {}
        names = as_object(step.attributes.get("tool.parameters"))
        if not named.keys() <= names.keys():
            arguments, named = [*arguments, named], {}  # That dict was itself a positional argument.
        if len(arguments) > len(names):
            return arguments
        return dict(zip(names, arguments, strict=False)) | named
