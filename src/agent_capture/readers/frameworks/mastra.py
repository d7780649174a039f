"""Mastra, for JavaScript, through its OpenTelemetry exporter or bridge."""

from typing import Any

from agent_capture.core.json_values import json_text
from agent_capture.core.step import Step
from agent_capture.readers.base import Ending, Kind, first_text, under_prefix, words
from agent_capture.readers.frameworks.vercel_ai import reply_message
from agent_capture.readers.payloads import Decoder, member
from agent_capture.readers.quirks import Quirks, UntrimmedText
from agent_capture.readers.vocabularies.genai import GenAIReader

_ENDINGS: dict[str, Ending] = {"suspended": "interrupted", "canceled": "cancelled", "failed": "failed"}


class MastraReader(GenAIReader):
    """The GenAI conventions, with an agent's and a step's content under `mastra.<span type>.`."""

    scopes = ("@mastra/otel-exporter", "@mastra/otel-bridge")
    key_prefixes = ("mastra.",)
    safe_keys = frozenset(
        words(
            """
            span.type completion_start_time metadata.runId workflow_run.status workflow_step.status
            workflow_step.step_id workflow_loop.loop_type mcp_tool_call.server_name mcp_tool_call.server_version
            mcp_server_request.server_name log.errorId log.domain log.category
            """,
            "mastra.",
        )
        + words("error.domain error.category")
    )
    numeric_prefixes = words(
        """
            model_step.step_index model_step.is_continued agent_run.max_steps rag_embedding.dimensions
            rag_embedding.input_count workflow_conditional.condition_count workflow_parallel.branch_count
            workflow_loop.iteration workflow_loop.total_iterations workflow_sleep.duration_ms
            workflow_wait_event.wait_duration_ms
            """,
        "mastra.",
    )

    kind_key = "mastra.span.type"
    input_keys = ("mastra.agent_run.input", "mastra.workflow_run.input", "gen_ai.input.messages")
    output_keys = ("mastra.workflow_run.output", "gen_ai.output.messages")
    content_switch = "unset hideInput and hideOutput in tracingOptions"
    quirks = Quirks(labels=lambda step: under_prefix(step.attributes, "mastra.metadata."), traces_tools=True)

    def kind(self, step: Step) -> Kind | None:
        # A processor, such as a moderator, may run an agent of its own.
        if step.attributes.get(self.kind_key) == "processor_run":
            return "aside"
        return super().kind(step)

    def ending(self, step: Step) -> Ending | None:
        return _ENDINGS.get(first_text(step.attributes, ("mastra.workflow_run.status",)))

    def output(self, step: Step, decode: Decoder) -> Any:
        kind = self.kind(step)
        if kind == "agent":
            return _answer(decode(step.attributes.get("mastra.agent_run.output")))
        output = super().output(step, decode)
        if output or kind != "model" or step.parent is None:
            return output
        # A model call's reply is on the step around it.
        reply = decode(step.parent.attributes.get("mastra.model_step.output"))
        return reply_message(member(reply, "text"), member(reply, "toolCalls"))


def _answer(result: Any) -> str | None:
    """Return the structured answer, or else the text, which joins what the model said in all steps."""
    match result:
        case {"object": dict() | list() as structured}:
            return json_text(structured)
        case {"text": str(text)}:
            return UntrimmedText(text)
    return None
