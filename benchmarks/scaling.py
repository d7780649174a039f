"""Time and memory with a hung rule, with runs that never end, and at ten times the size. Exits with 1 on a miss."""

import asyncio
import gc
import threading
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import psutil
from opentelemetry.trace import use_span

from agent_capture import Limits
from benchmarks.harness import ours
from benchmarks.harness.command import run_parts
from benchmarks.harness.measure import bytes_kept, check_output, expect, nothing_lost, play_all, prepared, settle, timed
from benchmarks.harness.pipeline import Pipeline, plain
from benchmarks.harness.processes import hosts_for, interleave
from benchmarks.harness.report import Figure, Report, estimate
from benchmarks.harness.spans import CONTENT_KEYS, Calls
from benchmarks.harness.workload import EMAIL_DOMAIN, MARKER, Shape

MEGABYTE = 1_000_000
OFFERED_BYTES = 1024**3
HELD_MEGABYTES = 100
LONGEST_RUN_MILLISECONDS = 100
"""What passes for never waiting. It is wall time, so it must allow for the scheduler and the interpreter's lock."""
FLAT_MEGABYTES = 5
"""What passes for flat memory."""
UNENDED_EVERY = 4
TENFOLD_RATIO = 12
"""What passes for about ten times."""


def with_own_payloads(calls: Calls) -> Calls:
    """A copy that shares no payload with another run, so that holding on to it takes memory."""
    at_start, at_end = (
        {key: value.encode().decode() if key in CONTENT_KEYS else value for key, value in attributes.items()}
        for attributes in (calls.at_start, calls.at_end)
    )
    return Calls(calls.name, at_start, at_end, tuple(map(with_own_payloads, calls.children)))


def resident_mb() -> float:
    return psutil.Process().memory_info().rss / MEGABYTE


_rule_may_return = threading.Event()


class Strain(NamedTuple):
    longest_run_ms: float
    its_cpu_ms: float
    """The whole process's, during that run. The rest is waiting, for us or for a core."""
    memory_mb: float
    runs: int
    shed: int
    dropped: int


def hung(timeout: float) -> Pipeline:
    rule, limits = lambda event: _rule_may_return.wait(), Limits(call_timeout_seconds=timeout)
    return ours.installed("redacted", rule=rule, redactor=ours.mask_record, limits=limits)


def offer(pipeline: Pipeline, shape: Shape, offered_bytes: int) -> Strain:
    runs = prepared(pipeline, shape, offered_bytes // (shape.kilobytes * 1024))
    settle(pipeline)
    longest, before = (0.0, 0.0), resident_mb()
    peak = before
    for run in map(with_own_payloads, runs):
        started, cpu = time.perf_counter(), time.process_time()
        pipeline.play(run)
        longest = max(longest, (time.perf_counter() - started, time.process_time() - cpu))
        peak = max(peak, resident_mb())
    _rule_may_return.set()
    pipeline.flush()

    stats = pipeline.processor.stats
    dropped = sum(stats.dropped.values())
    expect("spans exported", pipeline.spans.count, len(runs) * shape.spans)
    expect("records exported, plus drops counted", pipeline.logs.count + dropped, len(runs))
    expect("bytes still held", stats.held_bytes, 0)
    shed = stats.problems.get("content_shed", 0)
    return Strain(*(seconds * 1000 for seconds in longest), peak - before, len(runs), shed, dropped)


def hung_rule_rows(report: Report, offered_bytes: int) -> Iterator[list[Any]]:
    # With a short time-out, threads that were given up pile up too.
    for kilobytes, timeout in ((512, Limits().call_timeout_seconds), (32, 0.05)):
        with hosts_for({"a hung rule": partial(hung, timeout)}) as hosts:
            strain = hosts["a hung rule"].run(offer, Shape(kilobytes), offered_bytes)
        case = f"{strain.runs:,} runs of {kilobytes} KB, time-out {timeout:g} s"
        losses = f"  {strain.shed:,} lost content, {strain.dropped:,} were dropped"
        yield [case, "longest run, ms", *report.judge(Figure(strain.longest_run_ms), LONGEST_RUN_MILLISECONDS, 1)]
        yield ["", "CPU meanwhile, ms", Figure(strain.its_cpu_ms).text(1)]
        yield [losses, "growth of the process, MB", *report.judge(Figure(strain.memory_mb), HELD_MEGABYTES, 1)]


def hung_rule(report: Report, quick: bool) -> None:
    offered = OFFERED_BYTES // (4 if quick else 1)
    title = f"A rule that hangs, with {offered / 1024**3:g} GB of payloads offered"
    report.table(title, ["", "", "found", "target", ""], hung_rule_rows(report, offered))


class Churn(NamedTuple):
    halfway_mb: float
    end_mb: float
    evicted: int
    dropped_at_shutdown: dict[str, int]


def keeping_abandoned(max_open_runs: int) -> Pipeline:
    rule, limits = lambda event: event.status == "abandoned", Limits(max_open_runs=max_open_runs)
    return ours.installed("redacted", rule=rule, redactor=ours.mask_record, limits=limits)


def play_unended(pipeline: Pipeline, run: Calls) -> None:
    with use_span(pipeline.tracer.start_span(run.name, attributes=run.at_start)):
        play_all(pipeline, run.children)


def churn(pipeline: Pipeline, shape: Shape, count: int) -> Churn:
    runs = prepared(pipeline, shape, count)
    settle(pipeline)
    before, growth = resident_mb(), []
    for number, run in enumerate(map(with_own_payloads, runs)):
        if number % UNENDED_EVERY:
            pipeline.play(run)
        else:
            play_unended(pipeline, run)
        if number % 100 == 0:
            growth.append(resident_mb() - before)
    pipeline.flush()

    stats, unended = pipeline.processor.stats, count // UNENDED_EVERY
    evicted = unended - stats.open_runs
    # The last run, which ended, took one of the places.
    expect("runs still open", stats.open_runs, pipeline.processor.engine.settings.limits.max_open_runs - 1)
    expect("spans exported", pipeline.spans.count, count * shape.spans - unended)
    expect("runs not selected", stats.not_selected, count - unended)
    expect("drops and evictions", {**stats.dropped, **stats.problems}, {"max_open_runs": evicted})
    expect("records of evicted runs", pipeline.logs.count, evicted)
    pipeline.provider.shutdown()
    pipeline.logger_provider.shutdown()
    dropped = pipeline.processor.stats.dropped
    expect("records of unended runs, plus drops counted", pipeline.logs.count + sum(dropped.values()), unended)
    return Churn(max(growth[: len(growth) // 2]), max(growth), evicted, dict(dropped))


def unended(report: Report, quick: bool) -> None:
    scale = 10 if quick else 1
    count, max_open_runs = 200_000 // scale, Limits().max_open_runs // scale
    with hosts_for({"unended runs": partial(keeping_abandoned, max_open_runs)}) as hosts:
        found = hosts["unended runs"].run(churn, Shape(2), count)
    rows = [
        [f"evicted past {max_open_runs:,} open runs, each counted and recorded", f"{found.evicted:,}"],
        ["growth of the process, MB", Figure(found.end_mb).text(1)],
        ["  in the second half", *report.judge(Figure(found.end_mb - found.halfway_mb), FLAT_MEGABYTES, 1)],
        ["open runs dropped at shutdown", *report.judge(Figure(sum(found.dropped_at_shutdown.values())), 0, 0)],
        *([f"  {reason}", f"{runs:,}"] for reason, runs in found.dropped_at_shutdown.items()),
    ]
    report.table(f"{count:,} runs of 2 KB, of which 1 in {UNENDED_EVERY} never ends", ["", "found", "target", ""], rows)


def one_by_one(pipeline: Pipeline, runs: list[Calls]) -> None:
    play_all(pipeline, map(with_own_payloads, runs))


def in_one_trace(pipeline: Pipeline, runs: list[Calls]) -> None:
    with pipeline.tracer.start_as_current_span("batch job"):
        one_by_one(pipeline, runs)


def all_at_once(pipeline: Pipeline, runs: list[Calls]) -> None:
    async def play(calls: Calls) -> None:
        with pipeline.tracer.start_as_current_span(calls.name, attributes=calls.at_start) as span:
            await asyncio.sleep(0)
            for child in calls.children:
                await play(child)
            span.set_attributes(calls.at_end)

    async def together() -> None:
        await asyncio.gather(*(play(with_own_payloads(run)) for run in runs))

    asyncio.run(together())


class Load(NamedTuple):
    drive: Callable[[Pipeline, list[Calls]], None]
    shape: Shape
    runs: int


TENFOLD = {
    "100 to 1,000 tool calls per run": (Load(one_by_one, Shape(160, 100), 2), Load(one_by_one, Shape(1600, 1000), 2)),
    "100 to 1,000 runs per trace": (Load(in_one_trace, Shape(2), 100), Load(in_one_trace, Shape(2), 1000)),
    "100 to 1,000 concurrent runs": (Load(all_at_once, Shape(2), 100), Load(all_at_once, Shape(2), 1000)),
    "0.4 to 4 MB of payloads per run": (Load(one_by_one, Shape(400), 4), Load(one_by_one, Shape(4000), 4)),
}


def cpu_ms(pipeline: Pipeline, load: Load) -> float:
    runs = prepared(pipeline, load.shape, load.runs)
    with nothing_lost(pipeline, load.runs * load.shape.spans + (load.drive is in_one_trace), load.runs):
        return timed(pipeline, lambda: load.drive(pipeline, runs), 1000).process


def peak_mb(pipeline: Pipeline, load: Load) -> float:
    """Measured by itself, as tracing allocations takes time."""
    gc.collect()
    tracemalloc.start()
    try:
        cpu_ms(pipeline, load)
        return tracemalloc.get_traced_memory()[1] / MEGABYTE
    finally:
        tracemalloc.stop()


def _ratio(name: str, small: Load, large: Load, results: Any) -> float:
    return results[name, large] / results[name, small]


def tenfold_rows(report: Report, rounds: int) -> Iterator[list[Any]]:
    loads = [load for pair in TENFOLD.values() for load in pair]
    with hosts_for({"plain": plain, "ours": ours.masked}) as hosts:
        for shape in {load.shape for load in loads}:
            hosts["ours"].run(check_output, shape)
        times = interleave(hosts, {load: (cpu_ms, load) for load in loads}, rounds)
        memory = [{(name, load): host.run(peak_mb, load) for name, host in hosts.items() for load in loads}]
    for case, pair in TENFOLD.items():
        for label, unit, results in ((case, "CPU, ms", times), ("", "peak memory, MB", memory)):
            sizes = (estimate(results, lambda one, load=load: one["ours", load]).value for load in pair)
            sdk, ratio = (estimate(results, partial(_ratio, name, *pair)) for name in ("plain", "ours"))
            cells = [" to ".join(f"{size:,.1f}" for size in sizes), f"{sdk.value:.1f}"]
            yield [label, unit, *cells, *report.judge(ratio, TENFOLD_RATIO, 1)]


def tenfold(report: Report, quick: bool) -> None:
    columns = ["", "", "ours", "plain SDK's ratio", "our ratio", "target", ""]
    report.table("Ten times the size, every run kept and masked", columns, tenfold_rows(report, 2 if quick else 7))


def check_history(pipeline: Pipeline, shape: Shape) -> None:
    with bytes_kept(pipeline) as (_, logs):
        cpu_ms(pipeline, Load(one_by_one, shape, 1))
    expect("every earlier message in the record", logs.count(MARKER.encode()) > 2 * shape.earlier_turns, True)
    expect("e-mail addresses in the record", logs.count(EMAIL_DOMAIN.encode()), 0)


def conversation(report: Report, quick: bool) -> None:
    """The longer chat has ten times the text, and should cost no more than ten times as much."""
    short, long = (Load(one_by_one, Shape(4 * turns, earlier_turns=turns), 20) for turns in (10, 100))
    with hosts_for({"without": ours.built_in_mask, "with": ours.with_conversation}) as hosts:
        for load in (short, long):
            hosts["with"].run(check_history, load.shape)
        times = interleave(hosts, {load: (cpu_ms, load) for load in (short, long)}, 3 if quick else 11)

    def row(name: str) -> list[Any]:
        costs = (estimate(times, lambda one, load=load: one[name, load] / load.runs) for load in (short, long))
        ratio = estimate(times, partial(_ratio, name, short, long))
        return [f"{name} conversation=True", *(cost.text(2) for cost in costs), *report.judge(ratio, 10, 1)]

    columns = ["", "10 turns, 40 KB", "100 turns, 400 KB", "ratio", "target", ""]
    report.table("A chat with earlier turns, kept with the built-in mask: ms of CPU per run", columns, map(row, hosts))


if __name__ == "__main__":
    run_parts({"hung": hung_rule, "unended": unended, "tenfold": tenfold, "conversation": conversation}, __doc__)
