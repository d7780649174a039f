"""What a replay puts in place of other packages' code. The table at the end lists every place; all is undone after.

A hook may outlive its replay, under somebody else's later patch. So each one looks up the replay that is active, and
passes the call through if there is none.
"""

from __future__ import annotations

import copy
import dataclasses
import functools
import json
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from importlib import import_module
from typing import Any

import wrapt

from agent_capture.core.json_values import as_text
from agent_capture.core.record import RECORD_SCOPE_NAME
from agent_capture.evals.case_file import CaseError
from agent_capture.evals.replay import stubs
from agent_capture.evals.replay.model import RecordedModel
from agent_capture.evals.replay.tools import RecordedTools, ReportedToolError
from agent_capture.evals.replay.tracing import Tracing, environment, instrumented
from agent_capture.manual import operations
from agent_capture.manual.decorating import AnyFunction
from agent_capture.sdk.logs import API_MODULE
from agent_capture.sdk.patches import Patch, Wrap

# The modules of agent frameworks whose tools no hook stops.
_OTHER_FRAMEWORKS = (
    "agent_framework",
    "agno",
    "autogen",
    "autogen_agentchat",
    "beeai_framework",
    "claude_agent_sdk",
    "crewai",
    "dspy",
    "haystack",
    "livekit.agents",
    "llama_index.core.agent",
    "pipecat",
    "semantic_kernel",
    "smolagents",
    "strands",
)
# The scopes in which the covered frameworks are traced. Their tool spans start before the hook is reached.
_COVERED_SCOPE = re.compile(r"pydantic-ai|langchain|langgraph|openai_agents|google_adk|gcp\.vertex\.agent")
_VENDOR_SCOPES = ("langfuse-sdk", "langsmith", "mlflow", "braintrust")
_MCP_SCOPES = ("mcp-python-sdk", "fastmcp")
# How smolagents gives its answer.
_OUTPUT_TOOLS = frozenset({"final_answer"})
_MODEL_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY")


@dataclasses.dataclass
class _Active:
    """The parts of the replay that is running. All are None between replays."""

    tracing: Tracing | None = None
    tools: RecordedTools | None = None
    model: RecordedModel | None = None
    invokers: dict[int, _AgentsInvoker] = dataclasses.field(default_factory=dict)


_active = _Active()
_real_tool = ContextVar("agent_capture.real_tool", default="")
"""The name of the real tool that is running."""


def is_active() -> bool:
    return _active.tracing is not None


def check_coverage(tools: RecordedTools, has_stub_list: bool) -> None:
    """Raise `CaseError` if the case has a tool that, as far as can be told, nothing would keep from running."""
    recorded = {entry.name for entry in tools.case.tools} - _OUTPUT_TOOLS
    unnamed = sorted(recorded - tools.real - tools.stubbed - set(operations.ToolCall.decorated.values()))
    others = [name for name in _OTHER_FRAMEWORKS if name in sys.modules]
    others_call_no_tool = has_stub_list and not tools.stubbed
    # A case with no tool shows nothing: a live model may still call one.
    all_are_named = not unnamed and bool(recorded or tools.stubbed)
    if others and not others_call_no_tool and not all_are_named:
        raise CaseError(
            f"the replay did not start: it cannot keep the tools of {others[0]} from running"
            f" ({', '.join(unnamed) or 'the case has none'}). Name their functions in stub=[...], or those that may run"
            f" in real=[...]. Pass stub=[] if {others[0]} calls no tool here"
        )
    if unnamed and not _imported_frameworks():
        raise CaseError(
            f"the replay did not start: nothing would keep {', '.join(unnamed)} from running. Name the functions in"
            " stub=[...], or decorate them with @agent_capture.tool. If they are tools of Pydantic AI, LangChain,"
            " the OpenAI Agents SDK or ADK, import your agent before the replay. If they are gone, delete their entries"
        )


@contextmanager
def applied(tracing: Tracing, tools: RecordedTools | None, model: RecordedModel | None) -> Iterator[None]:
    """Apply every hook for the length of a block. A framework that is imported inside it is hooked then."""
    global _active
    _active = _Active(tracing, tools, model)
    operations.ToolCall.interceptor = _ManualTools()
    try:
        with ExitStack() as stack:
            for patch, wrap in _HOOKS.items():
                stack.enter_context(patch.applied(wrap))
            if tools is not None:
                _check_hooks_fit()
            if model is not None:
                # Clients refuse to be made without a key.
                stack.enter_context(environment({key: "recorded" for key in _MODEL_KEYS if not os.environ.get(key)}))
            stack.enter_context(instrumented(has_framework=bool(_imported_frameworks())))
            stack.enter_context(_agents_tracing_enabled())
            yield
    finally:
        _active = _Active()
        operations.ToolCall.interceptor = None


def _imported_frameworks() -> dict[str, Patch]:
    return {module: patch for module, patch in _TOOL_PATCHES.items() if module in sys.modules}


def _check_hooks_fit() -> None:
    for module, patch in _imported_frameworks().items():
        if not patch.is_applied:
            raise CaseError(f"the replay did not start: this version of {module} has no {patch.target}")


def _stand_in_for(name: str) -> RecordedTools | None:
    """The recorded tools, if they are to answer for this tool."""
    tools = _active.tools
    if tools is None or name in tools.real:
        return None
    return tools


@contextmanager
def _running_real_tool(name: str) -> Iterator[None]:
    token = _real_tool.set(name)
    try:
        yield
    finally:
        _real_tool.reset(token)


def _is_running_with_prefix(name: str) -> bool:
    """Whether the real tool that is running is this MCP tool, under the prefix that a framework gave its server."""
    return _real_tool.get().endswith(f"_{name}")


def _intercepting(names: tuple[str, ...], replace: Callable[[Any, str, Any], Any]) -> Wrap:
    """Make a `__getattribute__` that passes these attributes through `replace(instance, name, value)`.

    Unlike a patch of the attribute itself, it also covers subclasses that override it, and instances that set it.
    """

    def wrap(original: Any) -> Any:
        def __getattribute__(instance: Any, name: str) -> Any:
            value = original(instance, name)
            if name in names and _active.tools is not None:
                return replace(instance, name, value)
            return value

        return __getattribute__

    return wrap


# Spans and log records: each goes to the replay's providers, and to none of the application's.


def _sdk_start_span(original: AnyFunction) -> AnyFunction:
    def start_span(tracer: Any, name: str, *args: Any, **kwargs: Any) -> Any:
        if _active.tracing is None:
            return original(tracer, name, *args, **kwargs)
        scope = tracer._instrumentation_scope.name
        attributes = args[2] if len(args) > 2 else kwargs.get("attributes")
        _stop_uncovered_tool(scope, name, attributes or {})
        return original(_active.tracing.tracer(scope), name, *args, **kwargs)

    return start_span


def _stop_uncovered_tool(scope: str, span_name: str, attributes: Mapping[str, Any]) -> None:
    """A tool's span that no hook stands behind is the last moment at which that tool can be stopped."""
    tools = _active.tools
    # These two have hooks of their own, which come later.
    if tools is None or scope == operations.SCOPE or scope in _MCP_SCOPES:
        return
    if _COVERED_SCOPE.search(scope) or (scope.startswith(_VENDOR_SCOPES) and _imported_frameworks()):
        tools.saw_framework = True
        return
    is_tool = attributes.get("gen_ai.operation.name") == "execute_tool" or span_name.startswith("execute_tool ")
    if not is_tool and attributes.get("openinference.span.kind") != "TOOL":
        return
    name = as_text(attributes.get("gen_ai.tool.name") or attributes.get("tool.name"))
    name = name or span_name.removeprefix("execute_tool ")
    if name not in tools.stubbed and name not in _OUTPUT_TOOLS:
        tools.forbid(name, "a tool that no supported framework calls, and its function is not in stub=[...]")


def _proxy_tracer(original: property) -> property:
    def tracer(proxy: Any) -> Any:
        if _active.tracing is None:
            return original.__get__(proxy)
        return _active.tracing.tracer(proxy._instrumenting_module_name)

    return property(tracer)


def _sdk_emit(original: AnyFunction) -> AnyFunction:
    def emit(logger: Any, *args: Any, **kwargs: Any) -> Any:
        scope = logger._instrumentation_scope.name
        if _active.tracing is not None and scope != RECORD_SCOPE_NAME:
            logger = _active.tracing.logger(scope)
        return original(logger, *args, **kwargs)

    return emit


def _proxy_logger(original: property) -> property:
    def logger(proxy: Any) -> Any:
        if _active.tracing is None:
            return original.__get__(proxy)
        return _active.tracing.logger(proxy._name)

    return property(logger)


# Model calls


def _send(original: AnyFunction) -> AnyFunction:
    def send(client: Any, request: Any, **options: Any) -> Any:
        return _recorded_response(request) or original(client, request, **options)

    return send


def _async_send(original: AnyFunction) -> AnyFunction:
    async def send(client: Any, request: Any, **options: Any) -> Any:
        return _recorded_response(request) or await original(client, request, **options)

    return send


def _recorded_response(request: Any) -> Any:
    """The recorded model's response to an httpx or httpx2 request, or None if the request is to be sent."""
    if request.method != "POST" or "json" not in request.headers.get("content-type", ""):
        return None
    try:
        body = json.loads(request.content)
    except (ValueError, RuntimeError):
        return None
    if not isinstance(body, dict):
        return None
    if _active.model is not None:
        return _active.model.respond(request, body, _active.tools)
    if _active.tools is not None and "model" in body:
        for server in _hosted_mcp_servers(body):
            _active.tools.forbid(server, "an MCP server whose tools the model's provider would run")
    return None


def _hosted_mcp_servers(body: Mapping[str, Any]) -> list[str]:
    tools = [tool for tool in body.get("tools") or () if isinstance(tool, dict) and tool.get("type") == "mcp"]
    servers = [*tools, *(body.get("mcp_servers") or ())]
    return [as_text(server.get("server_label") or server.get("name")) for server in servers]


# Hand-written loops and MCP clients


class _ManualTools:
    """The interceptor of `agent_capture.tool`."""

    def function_to_run(self, name: str, function: AnyFunction) -> AnyFunction:
        tools = _stand_in_for(name)
        if tools is None:
            return function
        return stubs.stand_in(name, function, tools)

    def before_block(self, name: str) -> None:
        tools = _stand_in_for(name)
        if tools is not None and name not in tools.stubbed:
            tools.forbid(name, "a `with tool(...)` block, and the function that it calls is not in stub=[...]")


def _mcp_call_tool(original: AnyFunction) -> AnyFunction:
    async def call_tool(session: Any, name: str, arguments: Any = None, *args: Any, **kwargs: Any) -> Any:
        tools = _stand_in_for(name)
        if tools is None or _is_running_with_prefix(name):
            return await original(session, name, arguments, *args, **kwargs)
        try:
            result, is_error = tools.answer(name, arguments or {}), False
        except ReportedToolError as error:
            result, is_error = str(error), True
        if not (isinstance(result, dict) and isinstance(result.get("content"), list)):
            structured = result if isinstance(result, dict) else None
            text = {"type": "text", "text": as_text(result)}
            result = {"content": [text], "structuredContent": structured, "isError": is_error}
        return import_module("mcp.types").CallToolResult.model_validate(result)

    return call_tool


# Pydantic AI

_pydantic_ai_real_call: ContextVar[tuple[str, str] | None] = ContextVar("agent_capture.real_call", default=None)


def _pydantic_ai_call_tool(original: AnyFunction) -> AnyFunction:
    async def call_tool(toolset: Any, name: str, tool_args: dict[str, Any], ctx: Any, tool: Any) -> Any:
        tools = _stand_in_for(name)
        # Toolsets nest, and an inner one knows the tool without the prefix that an outer one gave it.
        is_inner_call = _pydantic_ai_real_call.get() == (ctx.run_id, ctx.tool_call_id)
        if tools is None or is_inner_call or tool.tool_def.kind == "output":
            token = _pydantic_ai_real_call.set((ctx.run_id, ctx.tool_call_id))
            try:
                with _running_real_tool(name):
                    return await original(toolset, name, tool_args, ctx, tool)
            finally:
                _pydantic_ai_real_call.reset(token)
        try:
            return tools.answer(name, *_pydantic_ai_arguments(ctx), tool_args)
        except Exception as error:
            raise _as_pydantic_ai_error(error) from None

    return call_tool


def _pydantic_ai_arguments(ctx: Any) -> list[Any]:
    """The call's arguments as the model wrote them, which is how they were recorded."""
    for message in reversed(ctx.messages):
        for part in message.parts:
            if part.part_kind == "tool-call" and part.tool_call_id == ctx.tool_call_id:
                return [part.args_as_dict()]
    return []


def _as_pydantic_ai_error(error: Exception) -> Exception:
    """Spans name the wrapper that Pydantic AI puts around a tool's `ModelRetry` or `ToolFailed`. Undo that."""
    exceptions = import_module("pydantic_ai.exceptions")
    raised: Exception = error
    if isinstance(error, ReportedToolError) or type(error).__name__ == "ToolRetryError":
        raised = exceptions.ModelRetry(str(error).removesuffix("\n\nFix the errors and try again."))
    elif type(error).__name__ == "ToolFailedError":
        raised = exceptions.ToolFailed(str(error))
    return raised


# LangChain and LangGraph


def _langchain_method(tool: Any, name: str, method: AnyFunction) -> AnyFunction:
    """Replace `run` and `arun`, which keep callbacks and validation. `_run` and `_arun` must not be reached."""
    tools = _stand_in_for(tool.name)
    if vars(tool).get("_is_stand_in"):
        return method
    if tools is None:
        return _as_real_tool(tool.name, method) if name == "_arun" else method

    @functools.wraps(method)
    def replacement(*args: Any, **kwargs: Any) -> Any:
        if _is_langgraph_handoff(tool):
            return method(*args, **kwargs)
        if name.startswith("_"):
            tools.forbid(tool.name, "a LangChain tool that was called past its `run` method")
        tool_input = args[0] if args else kwargs["tool_input"]
        base = import_module("langchain_core.tools.base").BaseTool
        return getattr(base, name)(_langchain_stand_in(tool, tool_input, tools), *args, **kwargs)

    return replacement


def _as_real_tool(name: str, method: AnyFunction) -> AnyFunction:
    @functools.wraps(method)
    async def real(*args: Any, **kwargs: Any) -> Any:
        with _running_real_tool(name):
            return await method(*args, **kwargs)

    return real


def _langchain_stand_in(tool: Any, tool_input: Any, tools: RecordedTools) -> Any:
    """Return a copy of the tool that does all that the original does around its function, and answers from the case."""
    stand_in = tool.model_copy(update={"response_format": "content"})
    if isinstance(tool_input, dict):
        # LangGraph injects its state and runtime among the model's arguments.
        injected = set(getattr(tool.get_input_schema(), "model_fields", ())) - set(tool.args)
        spellings = [{key: value for key, value in tool_input.items() if key not in injected}]
    else:
        spellings = [tool_input, {next(iter(tool.args), "input"): tool_input}]

    def run(*args: Any, **validated: Any) -> Any:
        try:
            return tools.answer(tool.name, *spellings, {key: validated[key] for key in tool.args if key in validated})
        except ReportedToolError as error:
            stand_in.handle_tool_error = True
            raise import_module("langchain_core.tools").ToolException(str(error)) from None

    async def run_async(*args: Any, **validated: Any) -> Any:
        return run(*args, **validated)

    vars(stand_in).update(_run=run, _arun=run_async, _is_stand_in=True)
    return stand_in


def _is_langgraph_handoff(tool: Any) -> bool:
    """Whether the tool only passes control to another agent.

    LangGraph's own helpers mark theirs. A hand-written one is taken for a handoff only if it is named like one, makes a
    `Command` and takes nothing from the model: `transfer_to_savings(amount)` is none.
    """
    if {"__handoff_destination", "__is_handoff_back"} & set(tool.metadata or ()):
        return True
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
    code = getattr(function, "__code__", None)
    makes_command = code is not None and "Command" in (*code.co_names, *code.co_freevars)
    return makes_command and tool.name.startswith(("transfer_to_", "transfer_back_to_")) and not tool.args


# The OpenAI Agents SDK


class _AgentsInvoker(wrapt.ObjectProxy):  # type: ignore[type-arg,misc,unused-ignore]
    """Stands for a `FunctionTool`'s `on_invoke_tool`, whose type and attributes the SDK inspects."""

    def __init__(self, tool: Any, invoker: Any) -> None:
        super().__init__(invoker)
        self._self_tool = tool

    async def __call__(self, context: Any, arguments: str) -> Any:
        name = self._self_tool.name
        tools = _stand_in_for(name)
        if tools is None:
            with _running_real_tool(name):
                return await self.__wrapped__(context, arguments)

        async def answer(context: Any, arguments: str) -> Any:
            return tools.answer(name, json.loads(arguments or "{}"))

        # The SDK's handler turns an exception into a message for the model. An MCP tool has it one level down.
        handler = getattr(self.__wrapped__, "_invoke", self.__wrapped__)
        if not hasattr(handler, "_invoke_tool_impl"):
            return await answer(context, arguments)
        handler = copy.copy(getattr(handler, "__wrapped__", handler))
        handler._invoke_tool_impl = answer
        return await handler(context, arguments)


def _agents_invoker(tool: Any, name: str, invoker: Any) -> Any:
    is_output_tool = getattr(invoker, "__qualname__", "").startswith("build_litellm_json_tool_call.")
    if is_output_tool or type(invoker) is _AgentsInvoker:
        return invoker
    # The SDK checks that it gets the same object each time.
    known = _active.invokers.get(id(tool))
    if known is None or known.__wrapped__ is not invoker:
        known = _active.invokers[id(tool)] = _AgentsInvoker(tool, invoker)
    return known


def _agents_local_action(original: Any) -> Any:
    async def execute(action: type, /, **arguments: Any) -> Any:
        call = arguments.get("call") or arguments["action"]
        tool = next(value for key, value in vars(call).items() if key.endswith("_tool"))
        if _active.tools is not None:
            _active.tools.forbid(tool.name, f"a {type(tool).__name__}, which a case cannot answer for")
        return await original.__func__(action, **arguments)

    return classmethod(execute)


def _agents_upload(original: AnyFunction) -> AnyFunction:
    def enqueue(processor: Any, item: Any) -> None:
        if not is_active():
            original(processor, item)

    return enqueue


@contextmanager
def _agents_tracing_enabled() -> Iterator[None]:
    """Test suites often turn the SDK's tracing off, to stop its upload. Its instrumentation then sees nothing."""
    if "agents.tool_context" not in sys.modules:
        yield
        return
    provider = import_module("agents.tracing").get_trace_provider()
    before = getattr(provider, "_manual_disabled", None)
    provider.set_disabled(False)
    try:
        yield
    finally:
        provider.set_disabled(before)


# ADK

# They only steer the agent, or give its output.
_ADK_CONTROL_MODULES = re.compile(
    r"google\.adk\..*\._?(transfer_to_agent|set_model_response|exit_loop|finish_task)_tool"
)


def _adk_run_async(tool: Any, name: str, method: AnyFunction) -> AnyFunction:
    modules = (type(tool).__module__, getattr(getattr(tool, "func", None), "__module__", None) or "")
    if any(map(_ADK_CONTROL_MODULES.fullmatch, modules)):
        return method
    tools = _stand_in_for(tool.name)
    if tools is None:
        return _as_real_tool(tool.name, method)

    async def run_async(*, args: dict[str, Any], tool_context: Any) -> Any:
        try:
            return tools.answer(tool.name, args)
        except ReportedToolError as error:
            return {"error": str(error)}

    return run_async


def _adk_execute_code(executor: Any, name: str, method: AnyFunction) -> AnyFunction:
    def execute_code(*args: Any, **kwargs: Any) -> Any:
        if _active.tools is not None:
            _active.tools.forbid("execute_code", f"the {type(executor).__name__}, which a case cannot answer for")
        return method(*args, **kwargs)

    return execute_code


_SDK_LOGS = API_MODULE.replace("opentelemetry.", "opentelemetry.sdk.")
_HTTP_PACKAGES = ("httpx", "httpx2")
_AGENTS_ACTIONS = ("ComputerAction", "LocalShellAction", "ShellAction", "CustomToolAction", "ApplyPatchAction")

_DIVERTS = "The application may have any provider, or none. A replay's telemetry goes to its own."
_ANSWERS = "Tool calls are answered from the case."
_STOPS = "A tool that a case cannot answer for is stopped."
_MODEL = "Model calls are answered from the case, and hosted MCP servers are stopped."
_UPLOAD = "A replay's trace is not uploaded."

# For each covered framework: a module that shows that it is imported, and the patch that no tool of it gets past.
_TOOL_PATCHES = {
    "pydantic_ai": Patch("pydantic_ai.toolsets.combined:CombinedToolset.call_tool", _ANSWERS),
    "langchain_core.tools.base": Patch("langchain_core.tools.base:BaseTool.__getattribute__", _ANSWERS),
    "agents.tool_context": Patch("agents.tool:FunctionTool.__getattribute__", _ANSWERS),
    "google.adk.tools.base_tool": Patch("google.adk.tools.base_tool:BaseTool.__getattribute__", _ANSWERS),
}

_HOOKS: dict[Patch, Wrap] = {
    Patch("opentelemetry.sdk.trace:Tracer.start_span", _DIVERTS): _sdk_start_span,
    Patch("opentelemetry.trace:ProxyTracer._tracer", _DIVERTS): _proxy_tracer,
    Patch(f"{_SDK_LOGS}:Logger.emit", _DIVERTS): _sdk_emit,
    Patch(f"{API_MODULE}:ProxyLogger._logger", _DIVERTS): _proxy_logger,
    **{Patch(f"{package}:Client.send", _MODEL): _send for package in _HTTP_PACKAGES},
    **{Patch(f"{package}:AsyncClient.send", _MODEL): _async_send for package in _HTTP_PACKAGES},
    Patch("mcp.client.session:ClientSession.call_tool", _ANSWERS): _mcp_call_tool,
    Patch("pydantic_ai.agent:Agent._instrument_default", "Agents are traced."): lambda settings: settings or True,
    _TOOL_PATCHES["pydantic_ai"]: _pydantic_ai_call_tool,
    _TOOL_PATCHES["langchain_core.tools.base"]: _intercepting(("run", "arun", "_run", "_arun"), _langchain_method),
    _TOOL_PATCHES["agents.tool_context"]: _intercepting(("on_invoke_tool",), _agents_invoker),
    **{
        Patch(f"agents.run_internal.tool_actions:{action}.execute", _STOPS): _agents_local_action
        for action in _AGENTS_ACTIONS
    },
    Patch("agents.tracing.processors:BatchTraceProcessor.on_trace_start", _UPLOAD): _agents_upload,
    Patch("agents.tracing.processors:BatchTraceProcessor.on_span_end", _UPLOAD): _agents_upload,
    _TOOL_PATCHES["google.adk.tools.base_tool"]: _intercepting(("run_async",), _adk_run_async),
    Patch("google.adk.code_executors.base_code_executor:BaseCodeExecutor.__getattribute__", _STOPS): _intercepting(
        ("execute_code",), _adk_execute_code
    ),
}
