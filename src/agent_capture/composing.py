"""What the rule and redactor builders share: checking arguments, naming, and joining sync and async functions."""

import inspect
from collections.abc import Awaitable, Callable, Generator, Iterable, Sequence
from typing import Any, TypeVar

Argument = TypeVar("Argument")
Result = TypeVar("Result")

Plan = Generator[Any, Any, Result]
"""Yields what each function returned, and is sent that value back once it has been awaited."""


def composed(
    functions: Sequence[Callable[[Argument], Any]], plan: Callable[[Argument], Plan[Result]]
) -> Callable[[Argument], Result | Awaitable[Result]]:
    """A function that follows `plan`. It needs an event loop only if one of `functions` does."""
    if not functions:
        raise ValueError("at least one function is needed")
    for function in functions:
        if not callable(function):
            raise TypeError(f"expected a function, not {type(function).__name__}")

    def call(argument: Argument) -> Result | Awaitable[Result]:
        steps, result = plan(argument), None
        try:
            while result is None or result is False or not inspect.isawaitable(result):
                result = steps.send(result)
        except StopIteration as stop:
            outcome: Result = stop.value
            return outcome
        return _finish(steps, result)

    async def call_async(argument: Argument) -> Result:
        return await _finish(plan(argument), None)

    chosen = call_async if any(map(inspect.iscoroutinefunction, functions)) else call
    chosen.__name__ = f"{name_of(plan)}({', '.join(map(name_of, functions))})"
    return chosen


def name_of(thing: Any) -> str:
    """For a log line, so never a repr, which may hold an address or a key. What a builder made has its name."""
    name = str(getattr(thing, "__name__", type(thing).__name__))
    is_built = name in ("<lambda>", "plan") and thing.__module__.startswith("agent_capture.")
    return str(thing.__qualname__).partition(".")[0] if is_built else name


async def _finish(steps: Plan[Result], result: Any) -> Result:
    while True:
        if inspect.isawaitable(result):
            result = await result
        try:
            result = steps.send(result)
        except StopIteration as stop:
            outcome: Result = stop.value
            return outcome


def text_set(what: str, texts: Iterable[str]) -> frozenset[str]:
    """A single text counts as one item, not as its letters."""
    items = (texts,) if isinstance(texts, str) else tuple(texts)
    for item in items:
        if not isinstance(item, str):
            raise TypeError(f"{what} must be strings, not {type(item).__name__}")
    return frozenset(items)
