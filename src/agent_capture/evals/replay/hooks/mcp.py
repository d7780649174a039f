"""The tools of MCP servers, whichever framework or loop calls them."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from agent_capture.core.json_values import as_text
from agent_capture.evals.replay.hooks.state import ANSWERS, is_running_with_prefix, stand_in_for
from agent_capture.evals.replay.tools import ReportedToolError
from agent_capture.manual.decorating import AnyFunction
from agent_capture.sdk.patches import Patch, Wrap


def _call_tool(original: AnyFunction) -> AnyFunction:
    async def call_tool(session: Any, name: str, arguments: Any = None, *args: Any, **kwargs: Any) -> Any:
        tools = stand_in_for(name)
        if tools is None or is_running_with_prefix(name):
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


HOOKS: dict[Patch, Wrap] = {Patch("mcp.client.session:ClientSession.call_tool", ANSWERS): _call_tool}
