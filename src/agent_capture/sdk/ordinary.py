"""The spans that have shown no sign of AI. One may yet do so, or turn out to enclose one that does."""

import weakref
from collections.abc import Iterator
from typing import Any

from agent_capture.core.span import SpanKey
from agent_capture.sdk.groups import key_of

_MIN_PRUNE_AT = 4096
_MAX_ENDED = 8192


class OrdinarySpans:
    """Finds the SDK's ordinary spans by key. It takes no lock, and keeps no span alive."""

    def __init__(self) -> None:
        self._open: dict[SpanKey, weakref.ref[Any]] = {}
        self._prune_at = _MIN_PRUNE_AT
        # A task that a span has started may start its own spans after that one has ended.
        self._parents_of_ended: dict[SpanKey, SpanKey] = {}
        self._older_parents: dict[SpanKey, SpanKey] = {}

    def __contains__(self, key: SpanKey) -> bool:
        return key in self._open

    def add(self, span: Any) -> None:
        """Remember an ordinary span that has started."""
        self._open[span._context[:2]] = weakref.ref(span)
        if len(self._open) > self._prune_at:
            self._prune()

    def remove(self, key: SpanKey) -> None:
        self._open.pop(key, None)

    def end(self, key: SpanKey, parent: Any) -> bool:
        """Forget a span that has ended, but for a while not its parent. Return whether it was one of these."""
        if self._open.pop(key, None) is None:
            return False
        if parent is not None:
            parents = self._parents_of_ended
            parents[key] = parent[:2]
            if len(parents) > _MAX_ENDED:
                self._older_parents, self._parents_of_ended = parents, {}
        return True

    def upwards(self, start: SpanKey) -> Iterator[tuple[SpanKey, Any]]:
        """Yield this key and its ancestors', each with its span if that is open. The last is no ordinary span's."""
        seen = set()
        key: SpanKey | None = start
        while key is not None and key not in seen:
            seen.add(key)
            reference = self._open.get(key)
            span = None if reference is None else reference()
            yield key, span
            if span is None:
                key = self._parents_of_ended.get(key) or self._older_parents.get(key)
            else:
                key = span.parent and key_of(span.parent)

    def _prune(self) -> None:
        """Forget spans that were never ended and are gone."""
        for key, reference in self._open.copy().items():
            if reference() is None:
                self.remove(key)
        self._prune_at = max(_MIN_PRUNE_AT, 2 * len(self._open))
