"""Strands Agents, in the older and the latest GenAI conventions."""

from __future__ import annotations

from typing import Any

from agent_capture.core.step import Step
from agent_capture.readers.base import Ending, first_text, in_events, words
from agent_capture.readers.messages import newest_first, whole_reply
from agent_capture.readers.parts import value_of_blocks
from agent_capture.readers.payloads import Decoder
from agent_capture.readers.quirks import Quirks
from agent_capture.readers.vocabularies.genai import GenAIReader

_ENDINGS: dict[str, Ending] = {"interrupt": "interrupted", "cancelled": "cancelled"}
_ENDINGS |= dict.fromkeys(words("turns output_tokens total_tokens", "limit_"), "failed")


class StrandsReader(GenAIReader):
    """Reads Strands, whose content is in span events unless the latest conventions are switched on."""

    scopes = ("strands",)
    loggers = ("strands_tools",)
    safe_keys = frozenset(
        words("gen_ai.event.start_time gen_ai.event.end_time event_loop.cycle_id event_loop.parent_cycle_id")
        + words("finish_reason strands.cancellation.type")
    )
    content_prefixes = ("system_prompt",)

    kinds = {**GenAIReader.kinds, "invoke_graph": "workflow", "invoke_swarm": "workflow"}
    content_switch = "remove gen_ai_unredacted_attributes= from OTEL_SEMCONV_STABILITY_OPT_IN"
    traces_unknown_tools = True
    quirks = Quirks(traces_tools=True, is_closed_early=True)

    def ending(self, step: Step) -> Ending | None:
        if "strands.cancellation.type" in step.attributes:
            return "cancelled"
        if self.kind(step) != "agent":
            return "failed" if step.attributes.get("gen_ai.tool.status") == "error" else None
        reasons = in_events(step, ("finish_reason",))
        # In the latest conventions the reason is the last field of the output.
        output = first_text(step.attributes, self.output_keys) or "".join(map(str, in_events(step, self.output_keys)))
        for reason, ending in _ENDINGS.items():
            if reason in reasons or output.endswith(f'"finish_reason": "{reason}"}}]'):
                return ending
        return None

    def is_unknown_tool(self, step: Step, failed: bool = False) -> bool:
        description = step.span.status.description or ""
        return description.startswith("Unknown tool: ") or super().is_unknown_tool(step, failed)

    def output(self, step: Step, decode: Decoder) -> Any:
        kind = self.kind(step)
        if kind == "workflow":
            return None  # A repr of the whole result.
        if kind != "agent":
            return super().output(step, decode)
        in_event = in_events(step, ("message",))
        text = decode.text(in_event[-1]) if in_event else whole_reply(super().output(step, decode)).text
        return text.removesuffix("\n") if isinstance(text, str) else None

    def arguments(self, step: Step, decode: Decoder) -> Any:
        in_event = in_events(step, ("content",))
        if in_event:
            return decode.value(in_event[0])
        arguments = super().arguments(step, decode)
        if arguments is not None:
            return arguments
        messages = newest_first(self.input(step, decode), "tool")
        return next((decode.value(call.value) for message in messages for call in message.calls), None)

    def result(self, step: Step, decode: Decoder) -> Any:
        in_event = in_events(step, ("message",))
        if in_event:
            return decode.value(in_event[-1])
        result = super().result(step, decode)
        if result is not None:
            return result
        messages = newest_first(self.output(step, decode), "tool")
        return next((decode.value(part.value) for message in messages for part in message.results), None)

    def unwrap(self, result: Any, decode: Decoder) -> Any:
        value = value_of_blocks(result)
        return result if value is result else decode.value(value)
