"""The tools of LangChain and LangGraph."""

from __future__ import annotations

import functools
from importlib import import_module
from typing import Any

from agent_capture.evals.replay import stubs
from agent_capture.evals.replay.hooks.state import ANSWERS, as_real_tool, intercepting, stand_in_for
from agent_capture.evals.replay.tools import RecordedTools, ReportedToolError
from agent_capture.manual.decorating import AnyFunction
from agent_capture.sdk.patches import Patch, Wrap

MODULE = "langchain_core.tools.base"
TOOL_PATCH = Patch("langchain_core.tools.base:BaseTool.__getattribute__", ANSWERS)


def _replace_method(tool: Any, name: str, method: AnyFunction) -> AnyFunction:
    """Replace `run` and `arun`, which keep callbacks and validation. `_run` and `_arun` must not be reached."""
    tools = stand_in_for(tool.name)
    if vars(tool).get("_is_stand_in"):
        return method
    if tools is None:
        return as_real_tool(tool.name, method) if name == "_arun" else method

    @functools.wraps(method)
    def replacement(*args: Any, **kwargs: Any) -> Any:
        if _is_handoff(tool):
            return method(*args, **kwargs)
        if name.startswith("_"):
            tools.forbid(tool.name, "a LangChain tool that was called past its `run` method")
        tool_input = args[0] if args else kwargs["tool_input"]
        base = import_module("langchain_core.tools.base").BaseTool
        return getattr(base, name)(_stand_in(tool, tool_input, tools), *args, **kwargs)

    return replacement


def _stand_in(tool: Any, tool_input: Any, tools: RecordedTools) -> Any:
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


HOOKS: dict[Patch, Wrap] = {TOOL_PATCH: intercepting(("run", "arun", "_run", "_arun"), _replace_method)}
