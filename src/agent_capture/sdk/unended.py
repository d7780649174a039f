"""Runs whose agent span never ends."""

from agent_capture.core.step import Run
from agent_capture.readers.registry import Registry


def split_off_later_runs(run: Run, registry: Registry) -> list[Run]:
    """Return an abandoned run, and the later runs that are among its steps.

    An agent span that never ends stays the current span, so the runs that come after it look like its children.
    """
    root = run.root
    operation = root.span.name.partition(" ")[0]
    below, run.steps = run.in_start_order()[1:], [root]
    runs = {root: run}
    for step in below:
        is_like_root = step.scope == root.scope and step.span.name.partition(" ")[0] == operation
        if step.parent is root and is_like_root and registry.is_run(step):
            ended = step.span.end_time
            runs[step] = Run(
                step, [], ended or run.end_time, run.baggage, abandoned=ended is None, truncated=run.truncated
            )
        else:
            runs[step] = runs.get(step.parent or root, run)
        runs[step].steps.append(step)
    return list(dict.fromkeys(runs.values()))
