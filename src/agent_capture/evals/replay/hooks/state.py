"""The replay that is running, and what the hooks of all frameworks share.

A hook may outlive its replay, under somebody else's later patch. So each one looks here, and passes its call through
if no replay is running.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from agent_capture.evals.replay.coverage import Coverage
from agent_capture.evals.replay.model import RecordedModel
from agent_capture.evals.replay.tools import RecordedTools
from agent_capture.evals.replay.tracing import Tracing
from agent_capture.manual.decorating import AnyFunction
from agent_capture.sdk.patches import Wrap

ANSWERS = "Tool calls are answered from the case."
STOPS = "A tool that a case cannot answer for is stopped."


@dataclasses.dataclass
class _Active:
    """The parts of the replay that is running. All are None between replays."""

    tracing: Tracing | None = None
    coverage: Coverage | None = None
    model: RecordedModel | None = None

    @property
    def tools(self) -> RecordedTools | None:
        return None if self.coverage is None else self.coverage.tools


active = _Active()
_real_tool = ContextVar("agent_capture.real_tool", default="")
"""The name of the real tool that is running."""


def stand_in_for(name: str) -> RecordedTools | None:
    """The recorded tools, if they are to answer for this tool."""
    tools = active.tools
    if tools is None or name in tools.real:
        return None
    return tools


@contextmanager
def running_real_tool(name: str) -> Iterator[None]:
    token = _real_tool.set(name)
    try:
        yield
    finally:
        _real_tool.reset(token)


def as_real_tool(name: str, method: AnyFunction) -> AnyFunction:
    @functools.wraps(method)
    async def real(*args: Any, **kwargs: Any) -> Any:
        with running_real_tool(name):
            return await method(*args, **kwargs)

    return real


def is_running_with_prefix(name: str) -> bool:
    """Whether the real tool that is running is this MCP tool, under the prefix that a framework gave its server."""
    return _real_tool.get().endswith(f"_{name}")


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
