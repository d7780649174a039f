"""Agno under OpenInference."""

from __future__ import annotations

from typing import Any

from agent_capture.core.step import Step
from agent_capture.readers.base import Kind, first_text, words
from agent_capture.readers.payloads import Decoder
from agent_capture.readers.quirks import Quirks, UntrimmedText
from agent_capture.readers.vocabularies.openinference import OpenInferenceReader


class AgnoReader(OpenInferenceReader):
    """An agent's, a team's and a workflow's input and output are plain texts."""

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
        text = decode.text(first_text(step.attributes, ("input.value",))) or ""
        # A list of messages is recorded as its texts, each on a line.
        return UntrimmedText(text) if text.endswith("\n") else text

    def output(self, step: Step, decode: Decoder) -> Any:
        if self.kind(step) == "model":
            return super().output(step, decode)
        text = decode.text(first_text(step.attributes, ("output.value",))) or ""
        # A streamed run has what the model said in every turn.
        return UntrimmedText(text) if self.kind(step) == "agent" else text
