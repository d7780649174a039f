"""The spans that have shown no sign of AI. One may yet do so, or turn out to enclose one that does."""

from collections.abc import Callable, Iterator
from typing import Any

_MIN_PRUNE_AT = 4096
_MAX_ENDED = 8192


class OrdinarySpans:
    def __init__(self) -> None:
        self.open: dict[int, Callable[[], Any]] = {}
        """Weak references, by span id. The gate adds to it, and calls `prune` past `prune_at`."""
        self.prune_at = _MIN_PRUNE_AT
        # A task that a span has started may start its own spans after that one has ended.
        self._parents_of_ended: dict[int, int] = {}
        self._older_parents: dict[int, int] = {}

    def end(self, span: Any) -> bool:
        """Returns whether the span was one of these."""
        if self.open.pop(span._context[1], None) is None:
            return False
        if span._parent is not None:
            parents = self._parents_of_ended
            parents[span._context[1]] = span._parent[1]
            if len(parents) > _MAX_ENDED:
                self._older_parents, self._parents_of_ended = parents, {}
        return True

    def prune(self) -> None:
        """Forget spans that were never ended and are gone."""
        for span_id, reference in self.open.copy().items():
            if reference() is None:
                self.open.pop(span_id, None)
        self.prune_at = max(_MIN_PRUNE_AT, 2 * len(self.open))

    def upwards(self, span_id: int) -> Iterator[tuple[int, Any]]:
        """This id and its ancestors', each with its span if that is open. The last is not an ordinary span's."""
        seen = set()
        while span_id and span_id not in seen:
            seen.add(span_id)
            span = reference() if (reference := self.open.get(span_id)) else None
            yield span_id, span
            if span is not None:
                span_id = span.parent.span_id if span.parent else 0
            else:
                span_id = self._parents_of_ended.get(span_id) or self._older_parents.get(span_id, 0)
