"""Which of a provider's processors are shown guarded spans, and which the originals."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from opentelemetry.sdk.trace import SpanProcessor, SynchronousMultiSpanProcessor
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor

HOOKS = ("on_start", "_on_ending", "on_end")

_IDLE_HOOKS = {
    getattr(cls, hook, None)
    for cls in (SpanProcessor, SimpleSpanProcessor, BatchSpanProcessor)
    for hook in ("on_start", "_on_ending")
} - {None}


class Audience(NamedTuple):
    """The guarded processors' hooks, and the trusted processors. Each is None if nobody would listen."""

    on_start: Any
    on_ending: Any
    on_end: Any
    trusted: Any


def audience_of(processors: Sequence[Any], hooks: Mapping[str, Any], trusted_names: tuple[object, ...]) -> Audience:
    """`hooks` are the provider's own, which call all of `processors`."""
    trusted = [processor for processor in processors if _is_named(processor, trusted_names)]
    guarded = [processor for processor in processors if not _is_named(processor, trusted_names)]
    if trusted:
        multi = _multi_of(guarded)
        hooks = {hook: getattr(multi, hook, None) for hook in HOOKS}
    return Audience(
        hooks["on_start"] if trusted or _any_uses(guarded, "on_start") else None,
        hooks["_on_ending"] if _any_uses(guarded, "_on_ending") else None,
        hooks["on_end"],
        _multi_of(trusted) if trusted else None,
    )


def _is_named(processor: object, names: tuple[object, ...]) -> bool:
    cls = type(processor)
    spellings = (cls.__name__, f"{cls.__module__}.{cls.__qualname__}")
    return any(name is processor or name is cls or (isinstance(name, str) and name in spellings) for name in names)


def _any_uses(processors: list[Any], hook: str) -> bool:
    return any(getattr(getattr(processor, hook, None), "__func__", None) not in _IDLE_HOOKS for processor in processors)


def _multi_of(processors: list[Any]) -> SynchronousMultiSpanProcessor:
    multi = SynchronousMultiSpanProcessor()  # type: ignore[no-untyped-call]
    multi._span_processors = tuple(processors)
    return multi
