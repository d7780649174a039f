"""Vercel's AI SDK for JavaScript, with its own `ai.*` keys or the GenAI conventions, and Mastra, which builds on it."""

from __future__ import annotations

from typing import Any

from agent_capture.core.json_values import json_text
from agent_capture.core.step import Step
from agent_capture.readers.base import Ending, Kind, Reader, first, text_at, under_prefix, words
from agent_capture.readers.payloads import Decoder, member
from agent_capture.readers.quirks import Quirks, UntrimmedText
from agent_capture.readers.vocabularies.genai import GenAIReader

_FUNCTIONS = words("generateText streamText generateObject streamObject", "ai.")
_MODEL_CALLS = words(
    "generateText.doGenerate streamText.doStream generateObject.doGenerate streamObject.doStream", "ai."
)


class _VercelAI(Reader):
    """What holds of the SDK in either vocabulary."""

    content_switch = "recordInputs and recordOutputs in the telemetry settings"
    # A failed stream does not throw, and a tool that needs approval has no span until it gets it.
    quirks = Quirks(traces_tools=True, hides_failure=True, pauses_before_tools=True)


class VercelAIReader(_VercelAI):
    """Each call of `generateText` and its like is a run, named by its `functionId`.

    Its scope, `ai`, is not listed: that would also cover an application's package of that name.
    """

    key_prefixes = words("model.provider prompt response. toolCall. usage. stream.", "ai.")
    safe_keys = frozenset(
        words(
            """
            operationId telemetry.functionId model.id model.provider response.id response.model response.timestamp
            response.finishReason toolCall.name toolCall.id schema.name settings.output ranking.type
            """,
            "ai.",
        )
        + words("operation.name resource.name")
    )
    numeric_prefixes = (
        *words("usage. stream. response.msTo response.avg", "ai."),
        *words("maxRetries maxOutputTokens temperature topP topK presencePenalty frequencyPenalty", "ai.settings."),
        "gen_ai.execute_tool.duration",
    )

    kind_key = "ai.operationId"
    kinds = {"ai.toolCall": "tool", **dict.fromkeys(_FUNCTIONS, "agent"), **dict.fromkeys(_MODEL_CALLS, "model")}
    agent_name_keys = ("ai.telemetry.functionId",)
    tool_name_keys = ("ai.toolCall.name",)
    call_id_keys = ("ai.toolCall.id",)
    input_keys = ("ai.prompt.messages", "ai.prompt")
    output_keys = ("ai.response.text", "ai.response.object")
    argument_keys = ("ai.toolCall.args",)
    result_keys = ("ai.toolCall.result",)
    model_keys = ("ai.model.id",)
    input_token_keys = words("ai.usage.inputTokens ai.usage.promptTokens gen_ai.usage.input_tokens")
    output_token_keys = words("ai.usage.outputTokens ai.usage.completionTokens gen_ai.usage.output_tokens")
    finish_reason_keys = ("ai.response.finishReason",)
    definition_prefixes = ("ai.prompt.tools",)
    quirks = Quirks(labels=lambda step: under_prefix(step.attributes, "ai.telemetry.metadata.", "ai.settings.context."))

    def ending(self, step: Step) -> Ending | None:
        return "failed" if first(step.attributes, self.finish_reason_keys) == "error" else None

    def input(self, step: Step, decode: Decoder) -> Any:
        value = super().input(step, decode)
        # A `prompt` is one text, or messages too.
        return member(value, "prompt") or value

    def output(self, step: Step, decode: Decoder) -> Any:
        text = decode.text(first(step.attributes, self.output_keys))
        # A reply that has finished may list the calls that the provider ran, and those wait for nothing.
        if first(step.attributes, self.finish_reason_keys) != "tool-calls":
            return text
        return _reply_message(text, decode(step.attributes.get("ai.response.toolCalls")))


class VercelAIGenAIReader(_VercelAI, GenAIReader):
    """The spans of `@ai-sdk/otel`, which carry the application's runtime context."""

    scopes = ("gen_ai",)
    quirks = Quirks(labels=lambda step: under_prefix(step.attributes, "ai.settings.context."))


def _reply_message(text: Any, calls: Any) -> dict[str, Any]:
    """Return a model's reply as one message, from the SDK's `text` and `toolCalls`."""
    parts = [{"type": "text", "text": text}]
    if isinstance(calls, list):
        parts += [{**call, "type": "tool-call"} for call in calls if isinstance(call, dict)]
    return {"role": "assistant", "content": parts}


_MASTRA_ENDINGS: dict[str, Ending] = {"suspended": "interrupted", "canceled": "cancelled", "failed": "failed"}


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
        return _MASTRA_ENDINGS.get(text_at(step, "mastra.workflow_run.status"))

    def output(self, step: Step, decode: Decoder) -> Any:
        kind = self.kind(step)
        if kind == "agent":
            return _mastra_answer(decode(step.attributes.get("mastra.agent_run.output")))
        output = super().output(step, decode)
        if output or kind != "model" or step.parent is None:
            return output
        # A model call's reply is on the step around it.
        reply = decode(step.parent.attributes.get("mastra.model_step.output"))
        return _reply_message(member(reply, "text"), member(reply, "toolCalls"))


def _mastra_answer(result: Any) -> str | None:
    """Return the structured answer, or else the text, which joins what the model said in all steps."""
    match result:
        case {"object": dict() | list() as structured}:
            return json_text(structured)
        case {"text": str(text)}:
            return UntrimmedText(text)
    return None
