"""What a replay puts in place of other packages' code. Each module lists its places in `HOOKS`; all is undone after.

A framework's module also has `MODULE`, which shows that the framework is imported, and `TOOL_PATCH`, which none of its
tools gets past.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from agent_capture.evals.case_file import CaseError
from agent_capture.evals.replay import stubs
from agent_capture.evals.replay.coverage import Coverage
from agent_capture.evals.replay.hooks import adk, langchain, mcp, model_calls, openai_agents, pydantic_ai, telemetry
from agent_capture.evals.replay.hooks.state import active, stand_in_for
from agent_capture.evals.replay.model import RecordedModel
from agent_capture.evals.replay.tracing import Tracing, environment, instrumented
from agent_capture.manual import operations
from agent_capture.manual.decorating import AnyFunction

_FRAMEWORKS = (pydantic_ai, langchain, openai_agents, adk)
_MODEL_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY")


def is_active() -> bool:
    return active.tracing is not None


def has_framework() -> bool:
    """Whether a framework that has hooks is imported."""
    return any(framework.MODULE in sys.modules for framework in _FRAMEWORKS)


@contextmanager
def applied(tracing: Tracing, coverage: Coverage | None, model: RecordedModel | None) -> Iterator[None]:
    """Apply every hook for the length of a block. A framework that is imported inside it is hooked then."""
    active.tracing, active.coverage, active.model = tracing, coverage, model
    operations.ToolCall.interceptor = _ManualTools()
    try:
        with ExitStack() as stack:
            for module in (telemetry, model_calls, mcp, *_FRAMEWORKS):
                for patch, wrap in module.HOOKS.items():
                    stack.enter_context(patch.applied(wrap))
            if coverage is not None:
                _check_hooks_fit()
            if model is not None:
                # Clients refuse to be made without a key.
                stack.enter_context(environment({key: "recorded" for key in _MODEL_KEYS if not os.environ.get(key)}))
            stack.enter_context(instrumented(has_framework()))
            stack.enter_context(openai_agents.prepared())
            yield
    finally:
        active.tracing = active.coverage = active.model = None
        operations.ToolCall.interceptor = None


def _check_hooks_fit() -> None:
    for framework in _FRAMEWORKS:
        module, patch = framework.MODULE, framework.TOOL_PATCH
        if module in sys.modules and not patch.is_applied:
            raise CaseError(f"the replay did not start: this version of {module} has no {patch.target}")


class _ManualTools:
    """The interceptor of `agent_capture.tool`."""

    def function_to_run(self, name: str, function: AnyFunction) -> AnyFunction:
        tools = stand_in_for(name)
        if tools is None:
            return function
        return stubs.stand_in(name, function, tools)

    def before_block(self, name: str) -> None:
        tools = stand_in_for(name)
        if tools is not None and name not in tools.stubbed:
            tools.forbid(name, "a `with tool(...)` block, and the function that it calls is not in stub=[...]")
