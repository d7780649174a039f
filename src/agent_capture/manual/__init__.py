"""Standard GenAI spans for a hand-written agent loop."""

from __future__ import annotations

from typing import Any, overload

from opentelemetry import trace

from agent_capture.manual.operations import ExceptionTypes, Function, Invocation, ToolCall, current_invocation

__all__ = ["Invocation", "ToolCall", "current_invocation", "invocation", "tool"]


@overload
def invocation(name: Function, /) -> Function: ...
@overload
def invocation(
    name: str | None = None,
    input: Any = None,
    *,
    user_id: object = None,
    session_id: object = None,
    interrupt_on: ExceptionTypes = (),
    tracer_provider: trace.TracerProvider | None = None,
) -> Invocation: ...
def invocation(
    name: Any = None,
    input: Any = None,
    *,
    user_id: object = None,
    session_id: object = None,
    interrupt_on: ExceptionTypes = (),
    tracer_provider: trace.TracerProvider | None = None,
) -> Any:
    """Trace one run of the agent `name`, as a context manager or a decorator, sync or async.

    A decorated function's `user_id` and `session_id` parameters give the ids, and what it returns or yields is the
    output. The input is its parameter of a usual name (`message`, `prompt`, `question`...), or else its first text.
    An exception of a class in `interrupt_on` is a pause for approval, not a failure.

    Content goes on the span only if `install()` guards its provider.
    """
    kinds = interrupt_on if isinstance(interrupt_on, tuple) else (interrupt_on,)
    if not all(isinstance(kind, type) for kind in kinds):
        raise TypeError("interrupt_on must be an exception class or a tuple of them")
    ids = {"user_id": user_id, "session_id": session_id}
    if callable(name):
        return Invocation(None, input, ids, kinds, tracer_provider)(name)
    return Invocation(name, input, ids, kinds, tracer_provider)


@overload
def tool(name: Function, /) -> Function: ...
@overload
def tool(
    name: str | None = None, arguments: Any = None, *, tracer_provider: trace.TracerProvider | None = None
) -> ToolCall: ...
def tool(name: Any = None, arguments: Any = None, *, tracer_provider: trace.TracerProvider | None = None) -> Any:
    """Trace one call of the tool `name`, as a context manager or a decorator, sync or async.

    A decorated function's arguments and result are taken as the call's. The provider defaults to that of the enclosing
    `invocation`. Content goes on the span only if `install()` guards it.
    """
    if callable(name):
        return ToolCall(None, arguments, tracer_provider)(name)
    return ToolCall(name, arguments, tracer_provider)
