"""Steps that are kept together: a run, or a span that is not known to be one."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from msgspec import Struct, field

from agent_capture.core.step import Step
from agent_capture.readers import registry
from agent_capture.readers.base import Reader


class Group(Struct, eq=False):
    """Once its root is known to be a run, all later steps below it join `steps`.

    Many frameworks say what a span is only as it ends. Until then each child starts an `inner` group of its own.
    """

    root: Step
    steps: list[Step]
    outer: Group | None
    baggage: Mapping[str, object]
    ignored: bool
    """It was made by a rule or redactor, so it is not captured."""
    inner: dict[Group, None] = field(default_factory=dict)
    is_run: bool = False
    takes_all: bool = False
    """It is an open run, and no new step can show it to be over."""
    umpire: Reader | None = None
    """Says when the run is over, where its root may end before that."""
    closed: bool = False
    abandoned: bool = False
    truncated: bool = False
    unordered: bool = False
    size: int = 0
    active: bool = True
    quiet_since: float = 0.0

    def __iter__(self) -> Iterator[Step]:
        """The steps below the root."""
        for group in self.family():
            for step in group.steps:
                if step is not self.root:
                    yield step

    def family(self) -> Iterator[Group]:
        """This group and all inside it, outer before inner."""
        groups = [self]
        for group in groups:
            yield group
            groups += group.inner

    def enclosing(self) -> Iterator[Group]:
        """The open groups around this one, nearest first."""
        group = self.outer
        while group is not None:
            if not group.closed:
                yield group
            group = group.outer

    def verdict(self) -> bool | None:
        """Whether the root is an agent or a workflow. None: it has not said yet."""
        return self.is_run or registry.is_run(self.root, self)

    def finished_runs(self) -> list[Group]:
        """The outermost runs inside that have ended, and were waiting to hear what this group is."""
        runs: list[Group] = []
        groups = [self]
        for group in groups:
            for inner in group.inner:
                if inner.closed:
                    (runs if inner.is_run else groups).append(inner)
        return runs
