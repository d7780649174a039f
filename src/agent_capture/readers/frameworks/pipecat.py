"""Pipecat."""

from collections.abc import Iterable
from typing import Any

from agent_capture.core.step import Step
from agent_capture.readers.base import Kind, has_model_call, words
from agent_capture.readers.payloads import Decoder
from agent_capture.readers.quirks import Quirks
from agent_capture.readers.vocabularies.genai import GenAIReader

# A speech-to-speech service reports each reply as `llm_response`.
_KIND_OF_NAME: dict[str, Kind] = {"turn": "agent", "llm": "model", "llm_response": "model"}


class PipecatReader(GenAIReader):
    """Each turn of a conversation is a run. Tool calls have no spans, and show in the next request alone."""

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
        return _KIND_OF_NAME.get(step.span.name, "other")

    def is_run(self, step: Step, below: Iterable[Step]) -> bool | None:
        # The first turn starts with the pipeline, whether or not anyone speaks.
        return self.kind(step) == "agent" and has_model_call(self, step, below)

    def output(self, step: Step, decode: Decoder) -> Any:
        return decode.text(step.attributes.get("output"))
