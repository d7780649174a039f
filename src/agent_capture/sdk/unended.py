"""Runs whose agent span never ends."""

import functools

from agent_capture.core.step import Run, Step
from agent_capture.readers import registry
from agent_capture.readers.base import Reader
from agent_capture.sdk.group import Group


def split_off_later_runs(run: Run) -> list[Run]:
    """An agent span that never ends stays the current span, so the runs that came after it look like its children."""
    root = run.root
    operation = root.span.name.partition(" ")[0]
    steps, run.steps = run.steps, [root]
    runs = {root: run}
    for step in steps[1:]:
        span = step.span
        alike = step.parent is root and step.scope == root.scope and span.name.partition(" ")[0] == operation
        if alike and registry.is_run(step, ()):
            ended = span.end_time
            runs[step] = Run(step, [], ended or run.end_time, run.baggage, 0, ended is None, run.truncated)
        else:
            runs[step] = runs.get(step.parent or root, run)
        runs[step].steps.append(step)
    return list(dict.fromkeys(runs.values()))


def superseding_reader(step: Step, run: Group) -> Reader | None:
    """The reader, if any, by which a step that starts under an open run's root is a run of its own."""
    for reader in () if run.closed else readers_leaving_runs_open(step.scope):
        if reader.supersedes(step, run):
            return reader
    return None


@functools.lru_cache(maxsize=1024)
def readers_leaving_runs_open(scope: str) -> list[Reader]:
    return list(registry.registered().readers_leaving_runs_open(scope))


registry.on_change.append(readers_leaving_runs_open.cache_clear)
