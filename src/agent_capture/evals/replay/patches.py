"""Every change that a replay makes to other packages, with its reason. All are undone when it ends.

`HOOKS` says what is replaced, as `sdk/patches.py` does for a running application. What a replacement does stands in
`hooks.py` or `tool_hooks.py`. A replay also turns on each library's tracing.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import NamedTuple

from agent_capture.evals.cases import CaseError
from agent_capture.evals.replay import hooks, tool_hooks
from agent_capture.evals.replay.coverage import Coverage
from agent_capture.evals.replay.hooks import active
from agent_capture.evals.replay.model import RecordedModel
from agent_capture.evals.replay.tool_hooks import intercepting
from agent_capture.manual.operations import ToolCall
from agent_capture.sdk.logs import API_MODULE
from agent_capture.sdk.patches import Patch, Wrap
from agent_capture.testing import InMemoryCapture

_DIVERTS = "The application may have any provider, or none. A replay's telemetry goes to its own."
_MODEL_CALLS = "Model calls are answered from the case, and tools that no other hook reaches are stopped."
_ANSWERS = "Tool calls are answered from the case."
_STOPS = "A tool that a case cannot answer for is stopped."
_NO_UPLOAD = "A replay's trace is not uploaded."

_SDK_LOGS = API_MODULE.replace("opentelemetry.", "opentelemetry.sdk.")
_AGENTS_SDK = "agents.tool_context"
_MODEL_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY")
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


class Hook(NamedTuple):
    """A patch, and what makes its replacement."""

    patch: Patch
    wrap: Wrap
    framework: str | None = None
    """Set on the one patch that none of a framework's tools gets past: the module that shows it to be imported."""


HOOKS = (
    # Telemetry
    Hook(Patch("opentelemetry.sdk.trace:Tracer.start_span", _DIVERTS), hooks.sdk_start_span),
    Hook(Patch("opentelemetry.trace:ProxyTracer._tracer", _DIVERTS), hooks.proxy_tracer),
    Hook(Patch(f"{_SDK_LOGS}:Logger.emit", _DIVERTS), hooks.sdk_emit),
    Hook(Patch(f"{API_MODULE}:ProxyLogger._logger", _DIVERTS), hooks.proxy_logger),
    # Model calls
    Hook(Patch("httpx:Client.send", _MODEL_CALLS), hooks.http_send),
    Hook(Patch("httpx2:Client.send", _MODEL_CALLS), hooks.http_send),
    Hook(Patch("httpx:AsyncClient.send", _MODEL_CALLS), hooks.async_http_send),
    Hook(Patch("httpx2:AsyncClient.send", _MODEL_CALLS), hooks.async_http_send),
    # MCP
    Hook(Patch("mcp.client.session:ClientSession.call_tool", _ANSWERS), tool_hooks.mcp_call_tool),
    # Pydantic AI
    Hook(
        Patch("pydantic_ai.toolsets.combined:CombinedToolset.call_tool", _ANSWERS),
        tool_hooks.pydantic_ai_call_tool,
        framework="pydantic_ai",
    ),
    Hook(Patch("pydantic_ai.agent:Agent._instrument_default", "Agents are traced."), lambda settings: settings or True),
    # LangChain and LangGraph
    Hook(
        Patch("langchain_core.tools.base:BaseTool.__getattribute__", _ANSWERS),
        intercepting(("run", "arun", "_run", "_arun"), tool_hooks.langchain_method),
        framework="langchain_core.tools.base",
    ),
    # The OpenAI Agents SDK
    Hook(
        Patch("agents.tool:FunctionTool.__getattribute__", _ANSWERS),
        intercepting(("on_invoke_tool",), tool_hooks.agents_invoker),
        framework=_AGENTS_SDK,
    ),
    *(
        Hook(Patch(f"agents.run_internal.tool_actions:{kind}Action.execute", _STOPS), tool_hooks.agents_local_action)
        for kind in ("Computer", "LocalShell", "Shell", "CustomTool", "ApplyPatch")
    ),
    Hook(Patch("agents.tracing.processors:BatchTraceProcessor.on_trace_start", _NO_UPLOAD), hooks.agents_upload),
    Hook(Patch("agents.tracing.processors:BatchTraceProcessor.on_span_end", _NO_UPLOAD), hooks.agents_upload),
    # Google's ADK
    Hook(
        Patch("google.adk.tools.base_tool:BaseTool.__getattribute__", _ANSWERS),
        intercepting(("run_async",), tool_hooks.adk_run_async),
        framework="google.adk.tools.base_tool",
    ),
    Hook(
        Patch("google.adk.code_executors.base_code_executor:BaseCodeExecutor.__getattribute__", _STOPS),
        intercepting(("execute_code",), tool_hooks.adk_execute_code),
    ),
)


def has_framework() -> bool:
    """Whether a framework that has hooks is imported."""
    return any(hook.framework in sys.modules for hook in HOOKS)


@contextmanager
def applied(capture: InMemoryCapture, coverage: Coverage | None, model: RecordedModel | None) -> Iterator[None]:
    """Apply every hook for the length of a block. A framework that is imported inside it is hooked then."""
    active.capture, active.coverage, active.model = capture, coverage, model
    ToolCall.interceptor = tool_hooks.ManualTools()
    try:
        with ExitStack() as stack:
            for hook in HOOKS:
                stack.enter_context(hook.patch.applied(hook.wrap))
            if coverage is not None:
                _check_hooks_fit()
            if model is not None:
                # Clients refuse to be made without a key.
                stack.enter_context(environment({key: "recorded" for key in _MODEL_KEYS if not os.environ.get(key)}))
            _turn_tracing_on(stack)
            yield
    finally:
        active.capture = active.coverage = active.model = None
        ToolCall.interceptor = None
        tool_hooks.agents_invokers.clear()


def _check_hooks_fit() -> None:
    """Raise `CaseError` if an imported framework lacks the attribute at which its tools are stopped."""
    for patch, _, framework in HOOKS:
        if framework in sys.modules and not patch.is_applied:
            raise CaseError(f"the replay did not start: this version of {framework} has no {patch.target}")


def _turn_tracing_on(stack: ExitStack) -> None:
    """Have each imported library make spans with content, until `stack` closes."""
    if os.environ.get(_CONTENT_SWITCH, "false").lower() in ("", "false", "no_content"):
        stack.enter_context(environment({_CONTENT_SWITCH: "SPAN_ONLY"}))
    wanted = dict(_FRAMEWORK_INSTRUMENTORS)
    # A model client is left alone beside a framework, which traces its model calls itself.
    if not has_framework():
        wanted |= _CLIENT_INSTRUMENTORS
    for library, paths in wanted.items():
        if library in sys.modules:
            _instrument(paths, stack)
    if _AGENTS_SDK in sys.modules:
        # Test suites often turn its tracing off, to stop the upload, and then nothing sees a run.
        provider = import_module("agents.tracing").get_trace_provider()
        stack.callback(provider.set_disabled, getattr(provider, "_manual_disabled", None))
        provider.set_disabled(False)


def _instrument(paths: tuple[str, ...], stack: ExitStack) -> None:
    """Turn on the first of these instrumentations that is installed, unless one of them is on."""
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
