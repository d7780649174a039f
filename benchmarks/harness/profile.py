"""Where a pipeline's CPU goes, thread by thread."""

from pathlib import Path

import yappi

from benchmarks.harness.measure import cost_per_run
from benchmarks.harness.pipeline import Pipeline
from benchmarks.harness.workload import Shape

_REPEATS = 4
_LINES = 30


def profile(pipeline: Pipeline, shape: Shape, runs: int) -> str:
    cost_per_run(pipeline, shape, runs)
    yappi.set_clock_type("cpu")
    with yappi.run(builtins=True):
        for _ in range(_REPEATS):
            cost_per_run(pipeline, shape, runs)
    runs *= _REPEATS
    lines = ["Times are µs per run. The profiler inflates them, those of small functions most."]
    for thread in yappi.get_thread_stats().sort("id", "asc"):
        lines += ["", f"{thread.name}: {thread.ttot * 1e6 / runs:,.0f}", "     own   total   calls"]
        for stat in list(yappi.get_func_stats(ctx_id=thread.id).sort("tsub"))[:_LINES]:
            place = "/".join(Path(stat.module).parts[-3:])
            own, total = stat.tsub * 1e6 / runs, stat.ttot * 1e6 / runs
            lines.append(f"{own:8.1f}{total:8.1f}{stat.ncall / runs:8.1f}  {stat.name}  {place}:{stat.lineno}")
    yappi.clear_stats()
    return "\n".join(lines)
