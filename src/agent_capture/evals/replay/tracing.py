"""The providers that a replay's spans go to, and the instrumentation that makes those spans."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any

from agent_capture.core.record import CaptureRecord
from agent_capture.testing import InMemoryCapture

_CONTENT_SWITCH = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"

# For each library that makes no spans by itself: its instrumentations, of which the first installed one is used.
_FRAMEWORK_INSTRUMENTORS: dict[str, tuple[str, ...]] = {
    "langchain_core": (
        "openinference.instrumentation.langchain:LangChainInstrumentor",
        "opentelemetry.instrumentation.genai.langchain:LangChainInstrumentor",
        "opentelemetry.instrumentation.langchain:LangchainInstrumentor",
    ),
    "agents.tracing": (
        "openinference.instrumentation.openai_agents:OpenAIAgentsInstrumentor",
        "opentelemetry.instrumentation.genai.openai_agents:OpenAIAgentsInstrumentor",
        "opentelemetry.instrumentation.openai_agents:OpenAIAgentsInstrumentor",
    ),
}
_CLIENT_INSTRUMENTORS = {
    "openai": (
        "openinference.instrumentation.openai:OpenAIInstrumentor",
        "opentelemetry.instrumentation.genai.openai:OpenAIInstrumentor",
        "opentelemetry.instrumentation.openai_v2:OpenAIInstrumentor",
        "opentelemetry.instrumentation.openai:OpenAIInstrumentor",
    ),
    "anthropic": (
        "openinference.instrumentation.anthropic:AnthropicInstrumentor",
        "opentelemetry.instrumentation.genai.anthropic:AnthropicInstrumentor",
        "opentelemetry.instrumentation.anthropic:AnthropicInstrumentor",
    ),
}


class Tracing:
    """Captures every run, whole and in memory. The application's settings and destinations play no part."""

    def __enter__(self) -> Tracing:
        with environment({name: None for name in os.environ if name.startswith("OTEL_")}):
            self._capture = InMemoryCapture(redactor="keep_all", sample_rate=1, conversation=True, bare_calls=True)
        self._tracers: dict[str, Any] = {}
        return self

    def __exit__(self, *exception: object) -> None:
        self._capture.close()

    @property
    def records(self) -> list[CaptureRecord]:
        return self._capture.records

    def tracer(self, scope: str) -> Any:
        if scope not in self._tracers:
            self._tracers[scope] = self._capture.tracer_provider.get_tracer(scope)
        return self._tracers[scope]

    def logger(self, scope: str) -> Any:
        return self._capture.logger_provider.get_logger(scope)


@contextmanager
def instrumented(has_framework: bool) -> Iterator[None]:
    """Turn on, for the length of a block, the installed instrumentation of each imported library that has none on.

    A model client is left alone beside a framework, which traces its model calls itself.
    """
    wanted = dict(_FRAMEWORK_INSTRUMENTORS)
    if not has_framework:
        wanted |= _CLIENT_INSTRUMENTORS
    with ExitStack() as stack:
        if os.environ.get(_CONTENT_SWITCH, "false").lower() in ("", "false", "no_content"):
            stack.enter_context(environment({_CONTENT_SWITCH: "SPAN_ONLY"}))
        for library, paths in wanted.items():
            if library in sys.modules:
                _instrument(paths, stack)
        yield


def _instrument(paths: tuple[str, ...], stack: ExitStack) -> None:
    installed = []
    for path in paths:
        module, _, name = path.partition(":")
        try:
            # An instrumentor is a singleton, so this is the application's if it has made one.
            installed.append(getattr(import_module(module), name)())
        except (ImportError, AttributeError):
            continue
    if installed and not any(each.is_instrumented_by_opentelemetry for each in installed):
        installed[0].instrument()
        stack.callback(installed[0].uninstrument)


@contextmanager
def environment(changes: Mapping[str, str | None]) -> Iterator[None]:
    """Set environment variables, or remove those that are None, for the length of a block."""
    before = {name: os.environ.get(name) for name in changes}
    _set_variables(changes)
    try:
        yield
    finally:
        _set_variables(before)


def _set_variables(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
