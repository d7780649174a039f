"""Agno under OpenInference."""

from __future__ import annotations

from typing import Any

from agent_capture.conventions.openinference import OpenInferenceReader
from agent_capture.conventions.payloads import Decoder
from agent_capture.conventions.reader import Kind, words
from agent_capture.model.step import Step


class AgnoReader(OpenInferenceReader):
    scopes = ("openinference.instrumentation.agno",)
    loggers = words("agno agno-team agno-workflow")
    safe_keys = frozenset(
        words("agent team agent.id team.id run.id tools workflow.id workflow.steps_count step.type", "agno.")
    )
    content_prefixes = ("agno.workflow.description",)

    agent_name_keys = words("agent.name agno.agent agno.team")
    workflow_name_keys = ("graph.node.name",)
    traces_tools = True
    hides_failure = True
    pauses_before_tools = True

    def kind(self, step: Step) -> Kind | None:
        kind = super().kind(step)
        return "workflow" if kind == "other" and step.span.name.endswith((".run", ".arun")) else kind

    # A run's texts are plain, whatever their MIME type says.

    def input(self, step: Step, decode: Decoder) -> Any:
        is_model = self.kind(step) == "model"
        return super().input(step, decode) if is_model else decode.text(step.attributes.get("input.value"))

    def output(self, step: Step, decode: Decoder) -> Any:
        is_model = self.kind(step) == "model"
        return super().output(step, decode) if is_model else decode.text(step.attributes.get("output.value"))
