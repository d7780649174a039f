"""The tools and the tracing of the OpenAI Agents SDK."""

from __future__ import annotations

import copy
import json
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any

import wrapt

from agent_capture.evals.replay.hooks.state import ANSWERS, STOPS, active, intercepting, running_real_tool, stand_in_for
from agent_capture.manual.decorating import AnyFunction
from agent_capture.sdk.patches import Patch, Wrap

MODULE = "agents.tool_context"
TOOL_PATCH = Patch("agents.tool:FunctionTool.__getattribute__", ANSWERS)

_LOCAL_ACTIONS = ("ComputerAction", "LocalShellAction", "ShellAction", "CustomToolAction", "ApplyPatchAction")
_UPLOAD = "A replay's trace is not uploaded."

_invokers: dict[int, _Invoker] = {}


class _Invoker(wrapt.ObjectProxy):  # type: ignore[type-arg,misc,unused-ignore]
    """Stands for a `FunctionTool`'s `on_invoke_tool`, whose type and attributes the SDK inspects."""

    def __init__(self, tool: Any, invoker: Any) -> None:
        super().__init__(invoker)
        self._self_tool = tool

    async def __call__(self, context: Any, arguments: str) -> Any:
        name = self._self_tool.name
        tools = stand_in_for(name)
        if tools is None:
            with running_real_tool(name):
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


def _invoker(tool: Any, name: str, invoker: Any) -> Any:
    is_output_tool = getattr(invoker, "__qualname__", "").startswith("build_litellm_json_tool_call.")
    if is_output_tool or type(invoker) is _Invoker:
        return invoker
    # The SDK checks that it gets the same object each time.
    known = _invokers.get(id(tool))
    if known is None or known.__wrapped__ is not invoker:
        known = _invokers[id(tool)] = _Invoker(tool, invoker)
    return known


def _local_action(original: Any) -> Any:
    async def execute(action: type, /, **arguments: Any) -> Any:
        call = arguments.get("call") or arguments["action"]
        tool = next(value for key, value in vars(call).items() if key.endswith("_tool"))
        if active.tools is not None:
            active.tools.forbid(tool.name, f"a {type(tool).__name__}, which a case cannot answer for")
        return await original.__func__(action, **arguments)

    return classmethod(execute)


def _upload(original: AnyFunction) -> AnyFunction:
    def enqueue(processor: Any, item: Any) -> None:
        if active.tracing is None:
            original(processor, item)

    return enqueue


@contextmanager
def prepared() -> Iterator[None]:
    """Turn tracing on for a block. Test suites often turn it off, to stop its upload, and then nothing sees a run."""
    with ExitStack() as stack:
        stack.callback(_invokers.clear)
        if MODULE in sys.modules:
            provider = import_module("agents.tracing").get_trace_provider()
            stack.callback(provider.set_disabled, getattr(provider, "_manual_disabled", None))
            provider.set_disabled(False)
        yield


HOOKS: dict[Patch, Wrap] = {
    TOOL_PATCH: intercepting(("on_invoke_tool",), _invoker),
    **{Patch(f"agents.run_internal.tool_actions:{name}.execute", STOPS): _local_action for name in _LOCAL_ACTIONS},
    Patch("agents.tracing.processors:BatchTraceProcessor.on_trace_start", _UPLOAD): _upload,
    Patch("agents.tracing.processors:BatchTraceProcessor.on_span_end", _UPLOAD): _upload,
}
