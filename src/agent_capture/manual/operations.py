"""The span of a run or of a tool call, from its start to its end."""

from __future__ import annotations

import functools
import inspect
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from types import TracebackType
from typing import Any, ClassVar, Protocol, TypeVar, cast

from opentelemetry import context, trace

from agent_capture.core.json_values import as_text
from agent_capture.manual import content
from agent_capture.manual.decorating import AnyFunction, traced
from agent_capture.pipeline.counters import logger
from agent_capture.sdk.engine import all_engines
from agent_capture.sdk.spans import is_guarded
from agent_capture.version import __version__

SCOPE = "agent_capture.manual"

Function = TypeVar("Function", bound=AnyFunction)
_Self = TypeVar("_Self", bound="_Operation")
ExceptionTypes = type[BaseException] | tuple[type[BaseException], ...]

_CURRENT_INVOCATION = context.create_key("agent_capture.invocation")
_ID_ATTRIBUTES = {"user_id": "user.id", "session_id": "gen_ai.conversation.id"}

_latest_tracer: tuple[object, trace.Tracer] = (None, trace.NoOpTracer())


class ToolInterceptor(Protocol):
    """Decides whether tools run. The replay of a case sets one, so that no tool has a side effect."""

    def function_to_run(self, name: str, function: AnyFunction) -> AnyFunction:
        """Return a decorated function itself, or one of the same kind to call in its place."""

    def before_block(self, name: str) -> None:
        """Raise if a `with tool(...)` block must not run."""


class _Operation(ABC):
    """One span, opened by `with` or around each call of a decorated function."""

    _operation_name: ClassVar[str]
    _name_key: ClassVar[str]

    def __init__(self, name: str | None, start_content: Any, provider: trace.TracerProvider | None) -> None:
        self.span: trace.Span = trace.INVALID_SPAN
        """The OpenTelemetry span, once the block is entered."""
        self._name = name
        self._start_content = start_content
        self._provider = provider
        self._attributes: dict[str, Any] = {}
        self._guarded = False
        self._outer: Invocation | None = None

    def __enter__(self: _Self) -> _Self:
        self._token = context.attach(self.start())
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        context.detach(self._token)
        self.end(error)

    async def __aenter__(self: _Self) -> _Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.__exit__(kind, error, traceback)

    def __call__(self, function: Function) -> Function:
        name = self._name_for(function)
        signature = inspect.signature(function)

        def for_call(*args: Any, **kwargs: Any) -> _Operation:
            return self._for_call(name, content.named_arguments(signature, args, kwargs))

        return cast("Function", functools.wraps(function)(traced(function, for_call)))

    def start(self) -> context.Context:
        """Open the span, and return the context in which it is current."""
        self._outer = current_invocation()
        if self._provider is None and self._outer is not None:
            self._provider = self._outer._provider
        name = as_text(self._name or "unnamed")
        attributes = {"gen_ai.operation.name": self._operation_name, self._name_key: name, **self._attributes}
        tracer = _tracer(self._provider or trace.get_tracer_provider())
        self.span = tracer.start_span(f"{self._operation_name} {name}", attributes=attributes)
        # Content comes after the start, since only the span can tell whether a guard stands behind it.
        self._guarded = is_guarded(self.span)
        if self._start_content is not None:
            self._set_start_content(self._start_content)
        return trace.set_span_in_context(self.span)

    def function_to_run(self, function: AnyFunction) -> AnyFunction:
        return function

    @abstractmethod
    def returned(self, value: Any) -> None:
        """Note what a decorated function returned."""

    def end(self, error: BaseException | None) -> None:
        """End the span. A cancellation, which is no `Exception`, and a pause for approval leave its status unset."""
        if isinstance(error, Exception) and not self._pauses_on(error):
            self._fail(error)
        self.span.end()

    def _fail(self, error: Exception) -> None:
        kind = type(error).__name__
        details = {"exception.type": kind}
        if self._guarded:
            details["exception.message"] = content.safely(as_text, error)
        self.span.set_attribute("error.type", kind)
        self.span.add_event("exception", details)
        self.span.set_status(trace.Status(trace.StatusCode.ERROR))

    def _name_for(self, function: AnyFunction) -> str:
        return self._name or getattr(function, "__name__", type(function).__name__)

    def _set_content(self, key: str, encode: Callable[[Any], str], value: Any) -> None:
        if self._guarded:
            self.span.set_attribute(key, content.safely(encode, value))

    def _pauses_on(self, error: BaseException) -> bool:
        """Return whether this error is a pause for approval, by the `interrupt_on` of any enclosing run."""
        return self._outer is not None and self._outer._pauses_on(error)

    @abstractmethod
    def _for_call(self, name: str, arguments: dict[str, Any]) -> _Operation:
        """Return a new operation like this one, for one call of a decorated function."""

    @abstractmethod
    def _set_start_content(self, value: Any) -> None:
        """Set a run's input, or a tool's arguments."""


class Invocation(_Operation):
    """One run of an agent. See `invocation`."""

    _operation_name = "invoke_agent"
    _name_key = "gen_ai.agent.name"

    def __init__(
        self,
        name: str | None,
        input: Any,
        ids: Mapping[str, Any],
        interrupt_on: ExceptionTypes,
        provider: trace.TracerProvider | None,
    ) -> None:
        super().__init__(name, input, provider)
        self._ids = {name: value for name, value in ids.items() if value is not None}
        self._attributes = {_ID_ATTRIBUTES[name]: content.safely(as_text, value) for name, value in self._ids.items()}
        self._interrupt_on = interrupt_on
        self._answered = False
        self._input_tokens = 0
        self._output_tokens = 0

    def set_input(self, value: Any) -> None:
        """Set the user's message: a text, or chat messages that have a `role`."""
        self._set_content("gen_ai.input.messages", content.input_messages, value)

    def set_output(self, value: Any) -> None:
        """Set the final answer. What is not text is written as JSON."""
        self._answered = True
        self._set_content("gen_ai.output.messages", content.output_messages, value)

    def add_usage(self, input_tokens: int | None = 0, output_tokens: int | None = 0) -> None:
        """Count one model call's tokens, where no instrumentation traces that call."""
        if isinstance(input_tokens, int):
            self._input_tokens += input_tokens
        if isinstance(output_tokens, int):
            self._output_tokens += output_tokens
        self.span.set_attribute("gen_ai.usage.input_tokens", self._input_tokens)
        self.span.set_attribute("gen_ai.usage.output_tokens", self._output_tokens)

    def interrupt(self) -> None:
        """Mark the run as paused for approval: its status is `interrupted`."""
        self.span.set_attribute("agent_capture.status", "interrupted")

    def start(self) -> context.Context:
        return context.set_value(_CURRENT_INVOCATION, self, super().start())

    def returned(self, value: Any) -> None:
        if not self._answered and value is not None:
            self.set_output(value)

    def end(self, error: BaseException | None) -> None:
        if error is not None and self._pauses_on(error):
            self.interrupt()
        super().end(error)

    def _pauses_on(self, error: BaseException) -> bool:
        return isinstance(error, self._interrupt_on) or super()._pauses_on(error)

    def _for_call(self, name: str, arguments: dict[str, Any]) -> Invocation:
        ids = {key: arguments.pop(key, None) for key in _ID_ATTRIBUTES} | self._ids
        message = self._start_content
        if message is None:
            message = content.input_among(arguments)
        return Invocation(name, message, ids, self._interrupt_on, self._provider)

    def _set_start_content(self, value: Any) -> None:
        self.set_input(value)


class ToolCall(_Operation):
    """One call of a tool. See `tool`."""

    interceptor: ClassVar[ToolInterceptor | None] = None
    decorated: ClassVar[weakref.WeakKeyDictionary[AnyFunction, str]] = weakref.WeakKeyDictionary()
    """The tool name of each decorated function."""

    _operation_name = "execute_tool"
    _name_key = "gen_ai.tool.name"

    def __enter__(self) -> ToolCall:
        if ToolCall.interceptor is not None:
            ToolCall.interceptor.before_block(as_text(self._name))
        return super().__enter__()

    def __call__(self, function: Function) -> Function:
        wrapper = super().__call__(function)
        ToolCall.decorated[wrapper] = self._name_for(function)
        return wrapper

    def set_arguments(self, value: Any) -> None:
        """Set the call's arguments: a mapping, or the JSON text that the model wrote."""
        self._set_content("gen_ai.tool.call.arguments", content.text, value)

    def set_result(self, value: Any) -> None:
        """Set what the tool returned. It is written as JSON."""
        self._set_content("gen_ai.tool.call.result", content.as_json, value)

    def function_to_run(self, function: AnyFunction) -> AnyFunction:
        if ToolCall.interceptor is None:
            return function
        return ToolCall.interceptor.function_to_run(as_text(self._name), function)

    def returned(self, value: Any) -> None:
        self.set_result(value)

    def _for_call(self, name: str, arguments: dict[str, Any]) -> ToolCall:
        if self._start_content is not None:
            arguments = self._start_content
        return ToolCall(name, arguments, self._provider)

    def _set_start_content(self, value: Any) -> None:
        self.set_arguments(value)


def current_invocation() -> Invocation | None:
    """Return the innermost open `invocation`, so that a decorated function can `interrupt()` or `add_usage()`."""
    return cast("Invocation | None", context.get_value(_CURRENT_INVOCATION))


def _tracer(provider: trace.TracerProvider) -> trace.Tracer:
    """Return our tracer of this provider. The latest is kept: asking for one takes half as long as starting a span."""
    global _latest_tracer
    latest_provider, tracer = _latest_tracer
    if latest_provider is not provider:
        tracer = provider.get_tracer(SCOPE, __version__)
        _latest_tracer = provider, tracer
        if isinstance(provider, trace.ProxyTracerProvider) and all_engines() and ToolCall.interceptor is None:
            logger.warning(
                "agent_capture: invocation() and tool() record nothing, as there is no global TracerProvider. "
                "Call trace.set_tracer_provider(), or pass tracer_provider="
            )
    return tracer
