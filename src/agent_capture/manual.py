"""Standard GenAI spans for a hand-written agent loop."""

from __future__ import annotations

import functools
import inspect
import json
from collections.abc import Callable, Mapping
from types import TracebackType
from typing import Any, TypeVar, cast, overload

from opentelemetry import context, trace

from agent_capture.capture.process import process
from agent_capture.capture.stats import logger
from agent_capture.decorating import scoped
from agent_capture.model.values import clean_text, json_safe, json_text
from agent_capture.sdk.spans import is_guarded
from agent_capture.version import __version__

SCOPE = "agent_capture.manual"

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Self = TypeVar("_Self", bound="_Operation")
_ExceptionTypes = type[BaseException] | tuple[type[BaseException], ...]

_CURRENT_INVOCATION = context.create_key("agent_capture.invocation")
_INPUT_PARAMETERS = ("input", "user_input", "user_message", "message", "prompt", "question", "query", "messages")
_ID_ATTRIBUTES = {"user_id": "user.id", "session_id": "gen_ai.conversation.id"}

_latest_tracer: tuple[object, trace.Tracer] = (None, trace.NoOpTracer())


class _Operation:
    """One span, opened by `with` or around each call of a decorated function."""

    __slots__ = ("_attributes", "_guarded", "_name", "_outer", "_provider", "_start_content", "_token", "span")

    _operation: str
    _name_key: str

    def __init__(self, name: str | None, content: Any, provider: trace.TracerProvider | None) -> None:
        self.span: trace.Span = trace.INVALID_SPAN
        """The OpenTelemetry span, once the block is entered."""
        self._name = name
        self._start_content = content
        self._provider = provider
        self._attributes: dict[str, Any] = {}
        self._guarded = False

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

    def __call__(self, function: _Function) -> _Function:
        name = self._name or getattr(function, "__name__", type(function).__name__)
        signature = inspect.signature(function)

        def for_call(*args: Any, **kwargs: Any) -> _Operation:
            return self._for_call(name, _named_arguments(signature, args, kwargs))

        return cast("_Function", functools.wraps(function)(scoped(function, for_call)))

    def start(self) -> context.Context:
        """Open the span, and return the context in which it is current."""
        self._outer = current_invocation()
        self._provider = self._provider or (self._outer._provider if self._outer else None)
        name = _text(self._name or "unnamed")
        attributes = {"gen_ai.operation.name": self._operation, self._name_key: name, **self._attributes}
        tracer = _tracer(self._provider or trace.get_tracer_provider())
        self.span = tracer.start_span(f"{self._operation} {name}", attributes=attributes)
        # Content comes after the start, since only the span can tell whether a guard stands behind it.
        self._guarded = is_guarded(self.span)
        if self._start_content is not None:
            self._set_start_content(self._start_content)
        return trace.set_span_in_context(self.span)

    def end(self, error: BaseException | None) -> None:
        if error is not None and self._pauses_on(error):
            self._pause()
        elif isinstance(error, Exception):
            self._fail(error)
        self.span.end()

    def _fail(self, error: Exception) -> None:
        kind = type(error).__name__
        message = _text(error) if self._guarded else None
        self.span.set_attribute("error.type", kind)
        self.span.add_event("exception", {"exception.type": kind} | ({"exception.message": message} if message else {}))
        self.span.set_status(trace.Status(trace.StatusCode.ERROR))

    def _set_content(self, key: str, encode: Callable[[Any], str], value: Any) -> None:
        if not self._guarded:
            return
        try:
            encoded = encode(value)
        except Exception:
            encoded = encode(f"<{type(value).__name__}>")
        self.span.set_attribute(key, encoded)

    def _pauses_on(self, error: BaseException) -> bool:
        return self._outer is not None and self._outer._pauses_on(error)

    def _pause(self) -> None:
        """A tool that asks for approval has not failed."""

    def _for_call(self, name: str, arguments: dict[str, Any]) -> _Operation:
        raise NotImplementedError

    def _set_start_content(self, value: Any) -> None:
        raise NotImplementedError

    def returned(self, value: Any) -> None:
        """Note what a decorated function returned, unless it has set its own answer."""
        raise NotImplementedError


class Invocation(_Operation):
    """One run of an agent. See `invocation`."""

    __slots__ = ("_answered", "_interrupt_on", "_usage")

    _operation = "invoke_agent"
    _name_key = "gen_ai.agent.name"

    def __init__(
        self,
        name: str | None,
        input: Any,
        ids: Mapping[str, Any],
        interrupt_on: _ExceptionTypes,
        provider: trace.TracerProvider | None,
    ) -> None:
        super().__init__(name, input, provider)
        self._attributes = {key: _text(value) for key, value in ids.items() if value is not None}
        self._interrupt_on = interrupt_on
        self._answered = False
        self._usage = (0, 0)

    def set_input(self, value: Any) -> None:
        """The user's message: a text, or chat messages that have a `role`."""
        self._set_content("gen_ai.input.messages", functools.partial(_messages, "user"), value)

    def set_output(self, value: Any) -> None:
        """The final answer. What is not text is written as JSON."""
        self._answered = True
        self._set_content("gen_ai.output.messages", functools.partial(_messages, "assistant"), value)

    def add_usage(self, input_tokens: int | None = 0, output_tokens: int | None = 0) -> None:
        """Count one model call's tokens, where no instrumentation traces that call."""
        added = (count if isinstance(count, int) else 0 for count in (input_tokens, output_tokens))
        self._usage = used, made = self._usage[0] + next(added), self._usage[1] + next(added)
        self.span.set_attributes({"gen_ai.usage.input_tokens": used, "gen_ai.usage.output_tokens": made})

    def interrupt(self) -> None:
        """Mark the run as paused for approval: its status is `interrupted`."""
        self.span.set_attribute("agent_capture.status", "interrupted")

    def start(self) -> context.Context:
        return context.set_value(_CURRENT_INVOCATION, self, super().start())

    def returned(self, value: Any) -> None:
        if not self._answered and value is not None:
            self.set_output(value)

    def _pauses_on(self, error: BaseException) -> bool:
        return isinstance(error, self._interrupt_on) or super()._pauses_on(error)

    def _for_call(self, name: str, arguments: dict[str, Any]) -> Invocation:
        ids = {key: arguments.pop(parameter, None) for parameter, key in _ID_ATTRIBUTES.items()}
        message = _input_among(arguments) if self._start_content is None else self._start_content
        return Invocation(name, message, ids | self._attributes, self._interrupt_on, self._provider)

    _pause = interrupt
    _set_start_content = set_input


class ToolCall(_Operation):
    """One call of a tool. See `tool`."""

    __slots__ = ()

    _operation = "execute_tool"
    _name_key = "gen_ai.tool.name"

    def set_arguments(self, value: Any) -> None:
        """A mapping, or the JSON text that the model wrote."""
        self._set_content("gen_ai.tool.call.arguments", _as_text, value)

    def set_result(self, value: Any) -> None:
        self._set_content("gen_ai.tool.call.result", _json, value)

    def _for_call(self, name: str, arguments: dict[str, Any]) -> ToolCall:
        return ToolCall(name, arguments if self._start_content is None else self._start_content, self._provider)

    returned = set_result
    _set_start_content = set_arguments


@overload
def invocation(name: _Function, /) -> _Function: ...
@overload
def invocation(
    name: str | None = None,
    input: Any = None,
    *,
    user_id: object = None,
    session_id: object = None,
    interrupt_on: _ExceptionTypes = (),
    tracer_provider: trace.TracerProvider | None = None,
) -> Invocation: ...
def invocation(
    name: Any = None,
    input: Any = None,
    *,
    user_id: object = None,
    session_id: object = None,
    interrupt_on: _ExceptionTypes = (),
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
    ids = dict(zip(_ID_ATTRIBUTES.values(), (user_id, session_id), strict=True))
    run = Invocation(None if callable(name) else name, input, ids, kinds, tracer_provider)
    return run(name) if callable(name) else run


@overload
def tool(name: _Function, /) -> _Function: ...
@overload
def tool(
    name: str | None = None, arguments: Any = None, *, tracer_provider: trace.TracerProvider | None = None
) -> ToolCall: ...
def tool(name: Any = None, arguments: Any = None, *, tracer_provider: trace.TracerProvider | None = None) -> Any:
    """Trace one call of the tool `name`, as a context manager or a decorator, sync or async.

    A decorated function's arguments and result are taken as the call's. The provider defaults to that of the enclosing
    `invocation`. Content goes on the span only if `install()` guards it.
    """
    call = ToolCall(None if callable(name) else name, arguments, tracer_provider)
    return call(name) if callable(name) else call


def current_invocation() -> Invocation | None:
    """The innermost open `invocation`: a decorated function's way to `interrupt()` or `add_usage()`."""
    return cast("Invocation | None", context.get_value(_CURRENT_INVOCATION))


def _tracer(provider: trace.TracerProvider) -> trace.Tracer:
    """Asking a provider for a tracer takes half as long as starting a span, so the latest one is kept."""
    global _latest_tracer
    latest = _latest_tracer
    if latest[0] is not provider:
        latest = _latest_tracer = provider, provider.get_tracer(SCOPE, __version__)
        if isinstance(provider, trace.ProxyTracerProvider) and process.engines:
            logger.warning(
                "agent_capture: invocation() and tool() record nothing, as there is no global TracerProvider. "
                "Call trace.set_tracer_provider(), or pass tracer_provider="
            )
    return latest[1]


def _named_arguments(signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    try:
        bound = signature.bind_partial(*args, **kwargs).arguments
    except TypeError:
        # The call itself is about to say what is wrong.
        return dict(kwargs)
    named: dict[str, Any] = {}
    for name, value in bound.items():
        if signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD:
            named.update(value)
        elif name not in ("self", "cls"):
            named[name] = value
    return named


def _input_among(arguments: dict[str, Any]) -> Any:
    by_name = (arguments[name] for name in _INPUT_PARAMETERS if name in arguments)
    texts = (value for value in arguments.values() if isinstance(value, str))
    return next(by_name, next(texts, next(iter(arguments.values()), None)))


def _messages(role: str, value: Any) -> str:
    is_chat = isinstance(value, (list, tuple)) and value and all(map(_role, value))
    return f"[{','.join(_message(role, item) for item in (value if is_chat else [value]))}]"


def _role(message: Any) -> Any:
    return message.get("role") if isinstance(message, Mapping) else getattr(message, "role", None)


def _message(role: str, value: Any) -> str:
    plain = value.model_dump() if _role(value) and hasattr(value, "model_dump") else value
    if isinstance(plain, Mapping) and "role" in plain and ("content" in plain or "parts" in plain):
        if not isinstance(plain.get("content"), str):
            return _json(plain)
        role, value = _as_text(plain["role"]), plain["content"]
    message = {"role": role, "parts": [{"type": "text", "content": "" if value is None else _as_text(value)}]}
    return json_text(message | {"finish_reason": "stop"} if role == "assistant" else message)


def _text(value: Any) -> str:
    try:
        return clean_text(str(value))
    except Exception:
        return f"<{type(value).__name__}>"


def _as_text(value: Any) -> str:
    # `str.__str__` gives a subclass's text as a plain `str`, where `str()` would give an enum member's name.
    return clean_text(str.__str__(value)) if isinstance(value, str) else _json(value)


def _json(value: Any) -> str:
    """Encoded at once, as the application may change the value later."""
    if isinstance(value, str):
        return json_text(_as_text(value))
    try:
        return clean_text(_encode(value))
    except (TypeError, ValueError, RecursionError):
        return json_text(json_safe(value))


def _plain(value: Any) -> Any:
    return value.model_dump() if hasattr(value, "model_dump") else json_safe(value)


_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_plain).encode
