"""Semantic Kernel. Its scopes are its module names, which are most of its loggers' names too."""

from typing import Any

from agent_capture.readers.base import words
from agent_capture.readers.quirks import Quirks
from agent_capture.readers.vocabularies.genai import GenAIReader


def _json_in(body: Any) -> Any:
    """The handler's formatter may have put the level and more around the message's JSON."""
    if not isinstance(body, str) or '{"' not in body:
        return body
    return body[body.find('{"') : body.rfind("}") + 1] or body


class SemanticKernelReader(GenAIReader):
    """Its messages are JSON in Python's log records."""

    scopes = ("semantic_kernel",)
    loggers = words("in_process_runtime agent_runtime.core agent_runtime.events")
    safe_keys = frozenset(words("sk.available_functions CHAT_MESSAGE_INDEX"))

    content_switch = "SEMANTICKERNEL_EXPERIMENTAL_GENAI_ENABLE_OTEL_DIAGNOSTICS_SENSITIVE=true"
    traces_unknown_tools = True
    # A tool span also has the arguments that its agent was called with.
    quirks = Quirks(log_body=_json_in, traces_tools=True, alters_arguments=True)
