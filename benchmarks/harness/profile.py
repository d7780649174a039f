"""Where a pipeline's CPU goes. py-spy samples it from outside, as a tracing profiler would inflate small functions."""

import pickle
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness.measure import settle
from benchmarks.harness.pipeline import Pipeline
from benchmarks.harness.processes import Build, Job, clean_environment
from benchmarks.harness.report import Report

_CPU_SECONDS = 6
_ROWS = 35
_OUR_FRAME = re.compile(r"(\S+) \(.*/agent_capture/(.+):(\d+)\)")
_ENCODER = re.compile(r";(encode_spans) ")
_SPY = "py-spy record --gil --nonblocking --full-filenames --format raw --rate 500"


def print_profile(report: Report, title: str, build: Build, job: Job) -> None:
    """`job` gives a `Cost`, and the figures are for one of its units."""
    clean_environment()
    with tempfile.TemporaryDirectory() as directory:
        task, stacks, cost = (Path(directory, name) for name in ("task", "stacks", "cost"))
        task.write_bytes(pickle.dumps((build, job)))
        command = [*_SPY.split(), "--output", stacks, "--", sys.executable, "-m", __name__, task, cost]
        spy = subprocess.run(command, capture_output=True, text=True)
        if not (stacks.exists() and cost.exists()):
            raise SystemExit(f"The profile failed:\n{spy.stdout}{spy.stderr}")
        samples, total = Counter(dict(_samples(stacks.read_text()))), float(cost.read_text())

    own, below, lines = Counter(), Counter(), Counter()
    for stack, count in samples.items():
        microseconds = count * total / samples.total()
        frames = [match for frame in stack.split(";") if (match := _OUR_FRAME.match(frame))]
        if encoder := _ENCODER.search(stack):
            own[f"(the exporter's {encoder[1]})"] += microseconds
        elif frames:
            function, file, line = frames[-1].groups()
            own[f"{file} {function}"] += microseconds
            lines[f"{file}:{line} {function}"] += microseconds
            below.update({f"{frame[2]} {frame[1]}": microseconds for frame in frames})
        else:
            own["(the SDK and the caller)"] += microseconds
    report.table(
        f"{title}: {total:,.1f} µs. A function's own time includes what it calls outside agent_capture",
        ["", "own, µs", "total, µs"],
        ([name, f"{value:.1f}", f"{below[name] or value:.1f}"] for name, value in own.most_common(_ROWS)),
    )
    report.table("By line", ["", "own, µs"], ([name, f"{value:.1f}"] for name, value in lines.most_common(_ROWS)))


def _samples(text: str) -> Iterator[tuple[str, int]]:
    for line in text.splitlines():
        stack, _, count = line.rpartition(" ")
        if "_repeat (" in stack or "_bootstrap_inner (" in stack:  # Else it is the main thread, setting up.
            yield stack, int(count)


def _repeat(pipeline: Pipeline, job: Job) -> float:
    function, *arguments = job
    costs, until = [], time.process_time() + _CPU_SECONDS
    while time.process_time() < until:
        costs.append(function(pipeline, *arguments).process)
    return sum(costs) / len(costs)


def _main(task: Path, cost: Path) -> None:
    build, job = pickle.loads(task.read_bytes())
    pipeline = build()
    job[0](pipeline, *job[1:])
    settle(pipeline)
    cost.write_text(str(_repeat(pipeline, job)))


if __name__ == "__main__":
    _main(*map(Path, sys.argv[1:]))
