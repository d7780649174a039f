"""LiveKit Agents and Pipecat, in which each turn of a spoken conversation is a run."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from agent_capture.core.step import Step
from agent_capture.readers.base import Ending, Kind, has_model_call, words
from agent_capture.readers.payloads import Decoder
from agent_capture.readers.quirks import Quirks
from agent_capture.readers.vocabularies.genai import GenAIReader

# Any other span is "other", though speech and each retry name a model, and the session calls itself a workflow.
_LIVEKIT_KINDS: dict[str, Kind] = {
    "agent_turn": "agent",
    "llm_request": "model",
    "realtime_inference": "model",
    "function_tool": "tool",
}


class LiveKitReader(GenAIReader):
    """Reads LiveKit Agents, which keeps content under `lk.pii.`."""

    scopes = ("livekit-agents",)
    loggers = ("livekit",)
    key_prefixes = ("lk.pii.",)
    safe_keys = frozenset(
        words(
            """
            speech_id generation_id parent_generation_id agent_label previous_agent_label agent_name cloud_agent_id
            deployment_id job_id job.worker_id job.agent_id dispatch_id room_sid participant_id participant_kind
            track_sid track_source provider_request_ids rpc.request_id connection_state disconnect_reason old_state
            new_state close_reason callback.name function_tools provider_tools tool_sets function_tool.id
            function_tool.name tts.label eou.language eou.source eou.outcome interruption.source fallback.label
            amd.category blocking.severity input.base_span_id llm_metrics tts_metrics realtime_model_metrics
            """,
            "lk.",
        )
    )
    # Not all of `lk.`: a phone number or a caller's identity is digits too.
    numeric_prefixes = words(
        """
        response. speech. eou. interruption. blocking. job. keyterms. room. close. input. tts. fallback. playout.
        pre_connect_audio. retry_count generation_count interrupted is_interruption e2e_latency first_frame_delay
        end_of_turn_delay transcription_delay transcript_confidence on_user_turn_completed_delay
        function_tool.is_error amd.speech_duration amd.delay rpc.payload_size rpc.response_size rpc.error_code
        shutdown.user_initiated
        """,
        "lk.",
    )
    # Earlier versions have no `pii` in these.
    content_prefixes = words("pii. response.text response.function_calls", "lk.")

    input_keys = ("lk.pii.user_input", *GenAIReader.input_keys)
    output_keys = (*GenAIReader.output_keys, "lk.pii.response.text")
    argument_keys = ("gen_ai.tool.call.arguments", "lk.pii.function_tool.arguments")
    result_keys = ("gen_ai.tool.call.result", "lk.pii.function_tool.output")
    quirks = Quirks(traces_tools=True)

    def kind(self, step: Step) -> Kind | None:
        # A node that calls no LiveKit model, but one of its own, stands for that call.
        if step.span.name == "llm_node" and self.kind_key in step.attributes:
            return "model"
        return _LIVEKIT_KINDS.get(step.span.name, "other")

    def is_run(self, step: Step, below: Iterable[Step]) -> bool | None:
        # A fixed sentence from `say()` has a turn too.
        if self.kind(step) != "agent":
            return False
        return "lk.pii.user_input" in step.attributes or has_model_call(self, step, below)

    def ending(self, step: Step) -> Ending | None:
        return "failed" if step.attributes.get("lk.function_tool.is_error") else None


# A speech-to-speech service reports each reply as `llm_response`.
_PIPECAT_KINDS: dict[str, Kind] = {"turn": "agent", "llm": "model", "llm_response": "model"}


class PipecatReader(GenAIReader):
    """Reads Pipecat, whose tool calls have no spans and show only in the next request."""

    scopes = ("pipecat",)
    safe_keys = frozenset(words("conversation.id conversation.type turn.type service.operation voice_id response.id"))
    numeric_prefixes = (
        words("ttfb character_count audio_seconds", "metrics.")
        + words("number duration_seconds was_interrupted ended_by_conversation_end user_bot_latency_seconds", "turn.")
        + words("tool_count tools.count function_calls.count audio.data_size_bytes")
        + words("is_final vad_enabled stt.incomplete tts.interrupted")
    )

    input_keys = ("input",)
    session_keys = ("conversation.id",)
    quirks = Quirks(hides_failure=True)

    def kind(self, step: Step) -> Kind | None:
        return _PIPECAT_KINDS.get(step.span.name, "other")

    def is_run(self, step: Step, below: Iterable[Step]) -> bool | None:
        # The first turn starts with the pipeline, whether or not anyone speaks.
        return self.kind(step) == "agent" and has_model_call(self, step, below)

    def output(self, step: Step, decode: Decoder) -> Any:
        return decode.text(step.attributes.get("output"))
