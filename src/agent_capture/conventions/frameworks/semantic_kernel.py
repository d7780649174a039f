"""Semantic Kernel. Its scopes are its module names, which are its loggers' names too."""

from agent_capture.conventions.genai import GenAIReader
from agent_capture.conventions.reader import words


class SemanticKernelReader(GenAIReader):
    scopes = ("semantic_kernel",)
    safe_keys = frozenset(words("sk.available_functions CHAT_MESSAGE_INDEX"))

    content_switch = "SEMANTICKERNEL_EXPERIMENTAL_GENAI_ENABLE_OTEL_DIAGNOSTICS_SENSITIVE=true"
    traces_tools = traces_unknown_tools = True
    # A tool span also has the arguments that its agent was called with.
    alters_arguments = True
