"""The tools and the tracing of Pydantic AI."""

from __future__ import annotations

from contextvars import ContextVar
from importlib import import_module
from typing import Any

from agent_capture.evals.replay.hooks.state import ANSWERS, running_real_tool, stand_in_for
from agent_capture.evals.replay.tools import ReportedToolError
from agent_capture.manual.decorating import AnyFunction
from agent_capture.sdk.patches import Patch, Wrap

MODULE = "pydantic_ai"
TOOL_PATCH = Patch("pydantic_ai.toolsets.combined:CombinedToolset.call_tool", ANSWERS)

_real_call: ContextVar[tuple[str, str] | None] = ContextVar("agent_capture.real_call", default=None)


def _call_tool(original: AnyFunction) -> AnyFunction:
    async def call_tool(toolset: Any, name: str, tool_args: dict[str, Any], ctx: Any, tool: Any) -> Any:
        tools = stand_in_for(name)
        # Toolsets nest, and an inner one knows the tool without the prefix that an outer one gave it.
        is_inner_call = _real_call.get() == (ctx.run_id, ctx.tool_call_id)
        if tools is None or is_inner_call or tool.tool_def.kind == "output":
            token = _real_call.set((ctx.run_id, ctx.tool_call_id))
            try:
                with running_real_tool(name):
                    return await original(toolset, name, tool_args, ctx, tool)
            finally:
                _real_call.reset(token)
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
    """Spans name the wrapper that Pydantic AI puts around a tool's `ModelRetry` or `ToolFailed`. Undo that."""
    exceptions = import_module("pydantic_ai.exceptions")
    raised: Exception = error
    if isinstance(error, ReportedToolError) or type(error).__name__ == "ToolRetryError":
        raised = exceptions.ModelRetry(str(error).removesuffix("\n\nFix the errors and try again."))
    elif type(error).__name__ == "ToolFailedError":
        raised = exceptions.ToolFailed(str(error))
    return raised


HOOKS: dict[Patch, Wrap] = {
    TOOL_PATCH: _call_tool,
    Patch("pydantic_ai.agent:Agent._instrument_default", "Agents are traced."): lambda settings: settings or True,
}
