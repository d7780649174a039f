"""The hooks that answer each framework's tool calls from the case. `patches.py` says where each one goes."""

from __future__ import annotations

import copy
import functools
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from typing import Any

import wrapt

from agent_capture.core.json_values import as_text
from agent_capture.evals.replay import stubs
from agent_capture.evals.replay.hooks import active
from agent_capture.evals.replay.tools import RecordedTools, ReportedToolError
from agent_capture.manual.decorating import AnyFunction
from agent_capture.sdk.patches import Wrap

_real_tool = ContextVar("agent_capture.real_tool", default="")
"""The name of the real tool that is running."""
_real_pydantic_ai_call: ContextVar[tuple[str, str] | None] = ContextVar("agent_capture.real_call", default=None)
agents_invokers: dict[int, _Invoker] = {}
"""By the id of their tool. It is emptied after each replay."""
# These tools only steer the agent, or give its output.
_ADK_CONTROL_MODULES = re.compile(
    r"google\.adk\..*\._?(transfer_to_agent|set_model_response|exit_loop|finish_task)_tool"
)


def _tools_answering(name: str) -> RecordedTools | None:
    """The recorded tools, if they are to answer for this tool."""
    tools = active.tools
    if tools is None or name in tools.real:
        return None
    return tools


@contextmanager
def _running_real_tool(name: str) -> Iterator[None]:
    """Note which real tool is running, so that its own call to an MCP server is let through."""
    token = _real_tool.set(name)
    try:
        yield
    finally:
        _real_tool.reset(token)


def _as_real_tool(name: str, method: AnyFunction) -> AnyFunction:
    """Wrap a tool's async method, so that it runs under `_running_real_tool`."""

    @functools.wraps(method)
    async def real(*args: Any, **kwargs: Any) -> Any:
        with _running_real_tool(name):
            return await method(*args, **kwargs)

    return real


def intercepting(names: tuple[str, ...], replace: Callable[[Any, str, Any], Any]) -> Wrap:
    """Make a `__getattribute__` that passes these attributes through `replace(instance, name, value)`.

    Unlike a patch of the attribute itself, it also covers subclasses that override it, and instances that set it.
    """

    def wrap(original: Any) -> Any:
        def __getattribute__(instance: Any, name: str) -> Any:
            value = original(instance, name)
            if name in names and active.tools is not None:
                return replace(instance, name, value)
            return value

        return __getattribute__

    return wrap


# Hand-written loops


class ManualTools:
    """The interceptor of `agent_capture.tool`."""

    def function_to_run(self, name: str, function: AnyFunction) -> AnyFunction:
        """Return a decorated tool's function if it may run, and otherwise a stand-in that answers from the case."""
        tools = _tools_answering(name)
        if tools is None:
            return function
        return stubs.stand_in(name, function, tools)

    def before_block(self, name: str) -> None:
        """Stop a `with tool(...)` block, unless its tool is in `real` or `stub`."""
        tools = _tools_answering(name)
        if tools is not None and name not in tools.stubbed:
            tools.forbid(name, "a `with tool(...)` block, and the function that it calls is not in stub=[...]")


# MCP servers, whichever framework or loop calls them


def mcp_call_tool(original: AnyFunction) -> AnyFunction:
    """Answer an MCP session's tool calls from the case."""

    async def call_tool(session: Any, name: str, arguments: Any = None, *args: Any, **kwargs: Any) -> Any:
        tools = _tools_answering(name)
        # The real tool that is running may be this one, under the prefix that a framework gave its server.
        if tools is None or _real_tool.get().endswith(f"_{name}"):
            return await original(session, name, arguments, *args, **kwargs)
        try:
            result, is_error = tools.answer(name, arguments or {}), False
        except ReportedToolError as error:
            result, is_error = str(error), True
        return import_module("mcp.types").CallToolResult.model_validate(_as_mcp_result(result, is_error))

    return call_tool


def _as_mcp_result(result: object, is_error: bool) -> dict[str, Any]:
    """Return a recorded result as the JSON of a `CallToolResult`, unless it already is that."""
    if isinstance(result, dict) and isinstance(result.get("content"), list):
        return result
    structured = result if isinstance(result, dict) else None
    text = {"type": "text", "text": as_text(result)}
    return {"content": [text], "structuredContent": structured, "isError": is_error}


# Pydantic AI


def pydantic_ai_call_tool(original: AnyFunction) -> AnyFunction:
    """Answer a toolset's calls from the case. Real tools and output tools run."""

    async def call_tool(toolset: Any, name: str, tool_args: dict[str, Any], ctx: Any, tool: Any) -> Any:
        tools = _tools_answering(name)
        # Toolsets nest, and an inner one knows the tool without the prefix that an outer one gave it.
        is_inner_call = _real_pydantic_ai_call.get() == (ctx.run_id, ctx.tool_call_id)
        if tools is None or is_inner_call or tool.tool_def.kind == "output":
            token = _real_pydantic_ai_call.set((ctx.run_id, ctx.tool_call_id))
            try:
                with _running_real_tool(name):
                    return await original(toolset, name, tool_args, ctx, tool)
            finally:
                _real_pydantic_ai_call.reset(token)
        try:
            return tools.answer(name, *_written_arguments(ctx), tool_args)
        except Exception as error:
            raise _as_raised(error) from None

    return call_tool


def _written_arguments(ctx: Any) -> list[Any]:
    """The call's arguments as the model wrote them, which is how they were recorded."""
    for message in reversed(ctx.messages):
        for part in message.parts:
            if part.part_kind == "tool-call" and part.tool_call_id == ctx.tool_call_id:
                return [part.args_as_dict()]
    return []


def _as_raised(error: Exception) -> Exception:
    """Return the `ModelRetry` or `ToolFailed` that a tool raised, where spans name Pydantic AI's wrapper of it."""
    exceptions = import_module("pydantic_ai.exceptions")
    raised: Exception = error
    if isinstance(error, ReportedToolError) or type(error).__name__ == "ToolRetryError":
        raised = exceptions.ModelRetry(str(error).removesuffix("\n\nFix the errors and try again."))
    elif type(error).__name__ == "ToolFailedError":
        raised = exceptions.ToolFailed(str(error))
    return raised


# LangChain and LangGraph


def langchain_method(tool: Any, name: str, method: AnyFunction) -> AnyFunction:
    """Replace `run` and `arun`, which keep callbacks and validation. `_run` and `_arun` must not be reached."""
    tools = _tools_answering(tool.name)
    if vars(tool).get("_is_stand_in"):
        return method
    if tools is None:
        return _as_real_tool(tool.name, method) if name == "_arun" else method

    @functools.wraps(method)
    def replacement(*args: Any, **kwargs: Any) -> Any:
        if _is_handoff(tool):
            return method(*args, **kwargs)
        if name.startswith("_"):
            tools.forbid(tool.name, "a LangChain tool that was called past its `run` method")
        tool_input = args[0] if args else kwargs["tool_input"]
        base = import_module("langchain_core.tools.base").BaseTool
        return getattr(base, name)(_langchain_stand_in(tool, tool_input, tools), *args, **kwargs)

    return replacement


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


def _is_handoff(tool: Any) -> bool:
    """Whether the tool only passes control to another agent.

    LangGraph's own helpers mark theirs. A hand-written one is taken for a handoff only if it is named like one, makes a
    `Command` and takes nothing from the model: `transfer_to_savings(amount)` is none.
    """
    if {"__handoff_destination", "__is_handoff_back"} & set(tool.metadata or ()):
        return True
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
    is_named_so = tool.name.startswith(("transfer_to_", "transfer_back_to_"))
    return is_named_so and stubs.makes_command(function) and not tool.args


# The OpenAI Agents SDK


class _Invoker(wrapt.ObjectProxy):  # type: ignore[type-arg,misc,unused-ignore]
    """Stands for a `FunctionTool`'s `on_invoke_tool`, whose type and attributes the SDK inspects."""

    def __init__(self, tool: Any, invoker: Any) -> None:
        super().__init__(invoker)
        self._self_tool = tool

    async def __call__(self, context: Any, arguments: str) -> Any:
        name = self._self_tool.name
        tools = _tools_answering(name)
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


def agents_invoker(tool: Any, name: str, invoker: Any) -> Any:
    """Return what stands for a tool's `on_invoke_tool`."""
    is_output_tool = getattr(invoker, "__qualname__", "").startswith("build_litellm_json_tool_call.")
    if is_output_tool or type(invoker) is _Invoker:
        return invoker
    # The SDK checks that it gets the same object each time.
    known = agents_invokers.get(id(tool))
    if known is None or known.__wrapped__ is not invoker:
        known = agents_invokers[id(tool)] = _Invoker(tool, invoker)
    return known


def agents_local_action(original: Any) -> Any:
    """Stop a shell, computer, patch or custom tool."""

    async def execute(action: type, /, **arguments: Any) -> Any:
        call = arguments.get("call") or arguments["action"]
        tool = next(value for key, value in vars(call).items() if key.endswith("_tool"))
        if active.tools is not None:
            active.tools.forbid(tool.name, f"a {type(tool).__name__}, which a case cannot answer for")
        return await original.__func__(action, **arguments)

    return classmethod(execute)


# Google's ADK


def adk_run_async(tool: Any, name: str, method: AnyFunction) -> AnyFunction:
    """Return a `run_async` that answers from the case. Real tools and ADK's control tools run."""
    function = getattr(tool, "func", None)
    modules = (type(tool).__module__, getattr(function, "__module__", None) or "")
    if any(map(_ADK_CONTROL_MODULES.fullmatch, modules)):
        return method
    tools = _tools_answering(tool.name)
    if tools is None:
        return _as_real_tool(tool.name, method)

    async def run_async(*, args: dict[str, Any], tool_context: Any) -> Any:
        try:
            return tools.answer(tool.name, args)
        except ReportedToolError as error:
            return {"error": str(error)}

    return run_async


def adk_execute_code(executor: Any, name: str, method: AnyFunction) -> AnyFunction:
    """Stop a code executor, unless `execute_code` is in `real`."""

    def execute_code(*args: Any, **kwargs: Any) -> Any:
        if active.tools is not None:
            active.tools.forbid("execute_code", f"the {type(executor).__name__}, which a case cannot answer for")
        return method(*args, **kwargs)

    return execute_code
