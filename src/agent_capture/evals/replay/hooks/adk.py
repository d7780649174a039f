"""The tools and code executors of Google's ADK."""

from __future__ import annotations

import re
from typing import Any

from agent_capture.evals.replay.hooks.state import ANSWERS, STOPS, active, as_real_tool, intercepting, stand_in_for
from agent_capture.evals.replay.tools import ReportedToolError
from agent_capture.manual.decorating import AnyFunction
from agent_capture.sdk.patches import Patch, Wrap

MODULE = "google.adk.tools.base_tool"
TOOL_PATCH = Patch("google.adk.tools.base_tool:BaseTool.__getattribute__", ANSWERS)

_EXECUTOR_PATCH = Patch("google.adk.code_executors.base_code_executor:BaseCodeExecutor.__getattribute__", STOPS)
# They only steer the agent, or give its output.
_CONTROL_MODULES = re.compile(r"google\.adk\..*\._?(transfer_to_agent|set_model_response|exit_loop|finish_task)_tool")


def _run_async(tool: Any, name: str, method: AnyFunction) -> AnyFunction:
    modules = (type(tool).__module__, getattr(getattr(tool, "func", None), "__module__", None) or "")
    if any(map(_CONTROL_MODULES.fullmatch, modules)):
        return method
    tools = stand_in_for(tool.name)
    if tools is None:
        return as_real_tool(tool.name, method)

    async def run_async(*, args: dict[str, Any], tool_context: Any) -> Any:
        try:
            return tools.answer(tool.name, args)
        except ReportedToolError as error:
            return {"error": str(error)}

    return run_async


def _execute_code(executor: Any, name: str, method: AnyFunction) -> AnyFunction:
    def execute_code(*args: Any, **kwargs: Any) -> Any:
        if active.tools is not None:
            active.tools.forbid("execute_code", f"the {type(executor).__name__}, which a case cannot answer for")
        return method(*args, **kwargs)

    return execute_code


HOOKS: dict[Patch, Wrap] = {
    TOOL_PATCH: intercepting(("run_async",), _run_async),
    _EXECUTOR_PATCH: intercepting(("execute_code",), _execute_code),
}
