"""The BeeAI framework, under OpenInference."""

from typing import Any

from agent_capture.core.step import Step
from agent_capture.readers.base import Kind
from agent_capture.readers.payloads import Decoder, member
from agent_capture.readers.quirks import Quirks
from agent_capture.readers.vocabularies.openinference import OpenInferenceReader

_TASK_LABEL = "Your task: "


def _task_in(prompt: str) -> str:
    """Return what follows the label, before which an agent may put a context and the expected output."""
    return prompt.partition(_TASK_LABEL)[2] or prompt


class BeeAIReader(OpenInferenceReader):
    """Each span's input is the arguments of a `run` method."""

    scopes = ("openinference.instrumentation.beeai",)
    loggers = ("beeai_framework",)
    quirks = Quirks(traces_tools=True, plain_question=_task_in)

    def kind(self, step: Step) -> Kind | None:
        # An event, such as a tool's error, gets a span of its parent's kind.
        if "metadata.path" in step.attributes:
            return "other"
        if "metadata.start_step" in step.attributes:
            return "workflow"
        return super().kind(step)

    def arguments(self, step: Step, decode: Decoder) -> Any:
        return member(super().arguments(step, decode), "input")
