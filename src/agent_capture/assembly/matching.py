"""Matching tool calls to the requests or results in a model's messages."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from itertools import islice

from agent_capture.assembly.call_tree import MAX_PARALLEL_CALLS
from agent_capture.readers.parts import ToolPart


class Parts:
    """One turn's tool requests, or its results. A call finds its own in a time that their number does not change."""

    __slots__ = ("_by_id", "_unclaimed", "count")

    def __init__(self, parts: list[ToolPart]) -> None:
        self.count = len(parts)
        self._by_id: defaultdict[str, list[ToolPart]] = defaultdict(list)
        self._unclaimed: defaultdict[str, dict[ToolPart, None]] = defaultdict(dict)
        """By the tool's name, in order."""
        for part in parts:
            self._by_id[part.id].append(part)
            self._unclaimed[part.name][part] = None

    def claim(self, call_id: str, name: str, fits: Callable[[ToolPart], bool] = bool) -> ToolPart | None:
        """The part with this id, or else an unclaimed one for this tool. Of several, the first that `fits`."""
        if call_id and (same_id := self._by_id[call_id]):
            # Some servers give parallel calls one id, and a call that is tried again keeps its own.
            found = [part for part in same_id if part in self._unclaimed[part.name]] or same_id
        else:
            nearest = islice(self._unclaimed[name], MAX_PARALLEL_CALLS)
            found = [part for part in nearest if not (call_id and part.id)]
        claimed = next(filter(fits, found), None)
        # With more candidates than were looked at, the first would be a guess.
        if claimed is None and 0 < len(found) < MAX_PARALLEL_CALLS:
            claimed = found[0]
        if claimed is not None:
            self._unclaimed[claimed.name].pop(claimed, None)
        return claimed
