"""Stand-ins for plain Python functions: those in `stub=`, and those under `@agent_capture.tool`."""

from __future__ import annotations

import inspect
import typing
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from types import CodeType, FunctionType
from typing import Any

import msgspec

from agent_capture.core.json_values import as_text
from agent_capture.evals.cases import CaseError
from agent_capture.evals.replay.tools import RecordedTools
from agent_capture.manual.content import named_arguments
from agent_capture.manual.decorating import AnyFunction
from agent_capture.manual.operations import ToolCall

# A function keeps its closure when its code is swapped, so the new code must have as many free variables.
_FORWARDER = """
def enclosing({free_variables}):
    {definition} forwarder(*args, **kwargs):
        [{free_variables}] if False else None
        stand_in = "the stand-in"
        {statement}
"""
_FORWARDING = (
    (inspect.isasyncgenfunction, "async def", "async for item in stand_in(*args, **kwargs): yield item"),
    (inspect.isgeneratorfunction, "def", "yield from stand_in(*args, **kwargs)"),
    (inspect.iscoroutinefunction, "async def", "return await stand_in(*args, **kwargs)"),
    (callable, "def", "return stand_in(*args, **kwargs)"),
)


class Stub:
    """A function in `stub=`. Frameworks hold the function itself, so it is its code that is swapped."""

    def __init__(self, given: AnyFunction, name: str | None = None) -> None:
        function = inspect.unwrap(getattr(given, "__func__", given))
        if not isinstance(function, FunctionType):
            raise CaseError(f"stub= takes Python functions and methods, and cannot keep {given!r} from running")
        self._function = function
        if name is None and isinstance(given, FunctionType):
            name = ToolCall.decorated.get(given, given.__name__)
        self.name = name or function.__name__

    def applied(self, tools: RecordedTools) -> AbstractContextManager[None]:
        """Answer the function's calls from the case, for the length of a block."""
        if self.name in tools.real:
            return nullcontext()
        return redirected(self._function, stand_in(self.name, self._function, tools))


@contextmanager
def redirected(function: FunctionType, target: AnyFunction) -> Iterator[None]:
    """Pass the calls of `function` on to `target`, whoever holds it, for the length of a block."""
    code, had_signature = function.__code__, "__signature__" in vars(function)
    # An agent that is built inside the block still reads the true parameters.
    vars(function)["__signature__"] = inspect.signature(function)
    function.__code__ = _forwarding_code(function, target)
    try:
        yield
    finally:
        function.__code__ = code
        if not had_signature:
            del vars(function)["__signature__"]


def copy_of(function: FunctionType) -> FunctionType:
    """Return a function that does the same, also while `function` is redirected."""
    copy = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def makes_command(function: object) -> bool:
    """Whether a function's code names LangGraph's `Command`, as that of a handoff does."""
    code = getattr(function, "__code__", None)
    return code is not None and "Command" in (*code.co_names, *code.co_freevars)


def stubs_of(given: Iterable[AnyFunction] | Mapping[str, AnyFunction]) -> list[Stub]:
    """Read the argument `stub=`: functions that are named as their tools are, or functions by tool name."""
    if isinstance(given, Mapping):
        return [Stub(function, name) for name, function in given.items()]
    return [Stub(function) for function in given]


def stand_in(name: str, function: AnyFunction, tools: RecordedTools) -> AnyFunction:
    """Return a function of the same kind as `function` that gives the case's answer for the tool `name`."""
    signature = inspect.signature(function)

    def plain(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        given = named_arguments(signature, args, kwargs)
        defaults = {each.name: each.default for each in signature.parameters.values() if each.default is not each.empty}
        return _as_declared(tools.answer(name, given, defaults | given), function)

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        return plain(*args, **kwargs)

    def generator(*args: Any, **kwargs: Any) -> Iterator[Any]:
        result = plain(*args, **kwargs)
        yield from result if isinstance(result, list) else [result]

    async def async_generator(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        for item in generator(*args, **kwargs):
            yield item

    # A decorator may hide the kind, and an object has it in its `__call__`.
    for candidate in (function, inspect.unwrap(function), type(function).__call__):
        if inspect.isasyncgenfunction(candidate):
            return async_generator
        if inspect.isgeneratorfunction(candidate):
            return generator
        if inspect.iscoroutinefunction(candidate):
            return coroutine
    return plain


def _as_declared(result: Any, function: AnyFunction) -> Any:
    """Turn a recorded JSON value back into the text, dataclass or Pydantic model that `function` says it returns."""
    with suppress(Exception):
        declared = typing.get_type_hints(function)["return"]
        if declared is str:
            return as_text(result)
        return msgspec.convert(result, declared, dec_hook=lambda model, value: model.model_validate(value))
    return result


def _forwarding_code(function: FunctionType, target: AnyFunction) -> CodeType:
    """Compile code that fits `function`, and passes each call on to `target`."""
    original = function.__code__
    definition, statement = next(texts for is_kind, *texts in _FORWARDING if is_kind(function))
    free_variables = ", ".join(f"free_{number}" for number in range(len(original.co_freevars)))
    source = _FORWARDER.format(free_variables=free_variables, definition=definition, statement=statement)
    code = _inner_code(_inner_code(compile(source, original.co_filename, "exec")))
    constants = tuple(target if each == "the stand-in" else each for each in code.co_consts)
    return code.replace(co_consts=constants, co_name=original.co_name, co_firstlineno=original.co_firstlineno)


def _inner_code(code: CodeType) -> CodeType:
    """Return the code of the first function that `code` defines."""
    return next(each for each in code.co_consts if isinstance(each, CodeType))
