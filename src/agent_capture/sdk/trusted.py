"""Which of a provider's processors are shown guarded spans, and which are trusted with the originals."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec import Struct
from opentelemetry.sdk.trace import SpanProcessor, SynchronousMultiSpanProcessor
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor

HOOKS = ("on_start", "_on_ending", "on_end")

_HOOKS_THAT_DO_NOTHING = {
    getattr(cls, hook)
    for cls in (SpanProcessor, SimpleSpanProcessor, BatchSpanProcessor)
    for hook in ("on_start", "_on_ending")
    if hasattr(cls, hook)
}


class Recipients(Struct, frozen=True):
    """The hooks that call all guarded processors, and the trusted processors. None where nobody would listen."""

    on_start: Callable[..., None] | None
    on_ending: Callable[[Any], None] | None
    on_end: Callable[[Any], None]
    trusted: Any


def recipients_of(processors: Sequence[Any], hooks: Mapping[str, Any], trusted_names: Sequence[object]) -> Recipients:
    """Sort a provider's processors. `hooks` are the provider's own, which call all of them."""
    trusted = [processor for processor in processors if _is_named(processor, trusted_names)]
    guarded = [processor for processor in processors if not _is_named(processor, trusted_names)]
    if trusted:
        multi = _multi_processor(guarded)
        hooks = {hook: getattr(multi, hook, None) for hook in HOOKS}
    return Recipients(
        hooks["on_start"] if _any_uses(guarded, "on_start") else None,
        hooks["_on_ending"] if _any_uses(guarded, "_on_ending") else None,
        hooks["on_end"],
        _multi_processor(trusted) if trusted else None,
    )


def _is_named(processor: object, names: Sequence[object]) -> bool:
    """Return whether `names` has the processor itself, its class, or the name of that."""
    cls = type(processor)
    spellings = (cls.__name__, f"{cls.__module__}.{cls.__qualname__}")
    return any(name is processor or name is cls or (isinstance(name, str) and name in spellings) for name in names)


def _any_uses(processors: list[Any], hook: str) -> bool:
    """Return whether one of the processors does anything in this hook."""
    functions = (getattr(getattr(processor, hook, None), "__func__", None) for processor in processors)
    return any(function not in _HOOKS_THAT_DO_NOTHING for function in functions)


def _multi_processor(processors: list[Any]) -> SynchronousMultiSpanProcessor:
    multi = SynchronousMultiSpanProcessor()  # type: ignore[no-untyped-call]
    multi._span_processors = tuple(processors)
    return multi
