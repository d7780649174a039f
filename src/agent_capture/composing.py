"""What the rule and redactor builders share: checking arguments, naming, and joining sync and async functions."""

import functools
import inspect
from collections.abc import Awaitable, Callable, Generator, Iterable, Sequence
from typing import Any, TypeVar

from agent_capture.core.record import default_redactor

Argument = TypeVar("Argument")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])

Plan = Generator[Any, Any, Result]
"""Yields what each function returned, and is sent that value back once it has been awaited."""

# The attribute that marks a redactor as handling conversations. Its value is `(owner, parts)`: the marked object, and
# the functions inside it, each of which needs the mark too. It names its owner because subclasses and `functools.wraps`
# inherit attributes, and must not inherit this promise.
_PARTS = "_agent_capture_parts"


def composed(
    functions: Sequence[Callable[[Argument], Any]], plan: Callable[[Argument], Plan[Result]]
) -> Callable[[Argument], Result | Awaitable[Result]]:
    """Return a function that runs `plan` on its argument. It needs an event loop only if one of `functions` does."""
    if not functions:
        raise ValueError("at least one function is needed")
    for function in functions:
        if not callable(function):
            raise TypeError(f"expected a function, not {type(function).__name__}")

    def call(argument: Argument) -> Result | Awaitable[Result]:
        steps, result = plan(argument), None
        try:
            while not inspect.isawaitable(result):
                result = steps.send(result)
        except StopIteration as stop:
            outcome: Result = stop.value
            return outcome
        return _finish(steps, result)

    async def call_async(argument: Argument) -> Result:
        return await _finish(plan(argument), None)

    chosen = call_async if any(map(inspect.iscoroutinefunction, functions)) else call
    chosen.__name__ = f"{name_of(plan)}({', '.join(map(name_of, functions))})"
    vars(chosen)[_PARTS] = chosen, tuple(functions)
    return chosen


def handles_conversation(redactor: Function) -> Function:
    """Mark a redactor function or class as one that deals with `record.conversation`.

    With `conversation=True` every redactor needs this mark. One that was written without the field in mind would pass
    it on as it is.
    """
    if not callable(redactor):
        raise TypeError(f"expected a redactor, not {type(redactor).__name__}")
    marked: Any = functools.partial(redactor) if inspect.ismethod(redactor) else redactor
    owner, _ = getattr(marked, _PARTS, (None, ()))
    # A chain keeps its parts, each of which needs the mark itself.
    if owner is not marked:
        setattr(marked, _PARTS, (marked, ()))
    return marked  # type: ignore[no-any-return]


def unaware_of_conversation(redactor: Any) -> str | None:
    """The name of the first redactor in `redactor` that lacks the mark of `handles_conversation`, if there is one."""
    if redactor is default_redactor:
        return None
    for holder in (redactor, getattr(redactor, "__func__", None), type(redactor), type(redactor).__call__):
        owner, parts = getattr(holder, _PARTS, (False, ()))
        if owner is holder:
            return next(filter(None, map(unaware_of_conversation, parts)), None)
    if isinstance(redactor, functools.partial):
        return unaware_of_conversation(redactor.func)
    return name_of(redactor)


def name_of(thing: Any) -> str:
    """A function's or an object's name for a log line. Never its repr, which may hold an address or a key.

    What a builder such as `slow()` made has the builder's name.
    """
    name = str(getattr(thing, "__name__", type(thing).__name__))
    if name in ("<lambda>", "plan") and thing.__module__.startswith("agent_capture."):
        builder, _, _ = str(thing.__qualname__).partition(".")
        return builder
    return name


async def _finish(steps: Plan[Result], result: Any) -> Result:
    """Follow the rest of a plan, from the latest function's `result`, awaiting each result that needs it."""
    while True:
        if inspect.isawaitable(result):
            result = await result
        try:
            result = steps.send(result)
        except StopIteration as stop:
            outcome: Result = stop.value
            return outcome


def text_set(what: str, texts: Iterable[str]) -> frozenset[str]:
    """Check an argument that lists texts. A single text counts as one item, not as its letters."""
    items = (texts,) if isinstance(texts, str) else tuple(texts)
    for item in items:
        if not isinstance(item, str):
            raise TypeError(f"{what} must be strings, not {type(item).__name__}")
    return frozenset(items)
