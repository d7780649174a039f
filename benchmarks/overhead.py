"""What we add to the plain SDK on inputs beyond the peers' workload. Exits with 1 if a target is missed."""

from collections.abc import Hashable, Iterator
from functools import partial
from typing import Any

from opentelemetry.sdk.trace.sampling import ParentBasedTraceIdRatio

from benchmarks.harness import ours, vendors
from benchmarks.harness.command import run_parts
from benchmarks.harness.measure import check_output, cost_per_run
from benchmarks.harness.pipeline import plain
from benchmarks.harness.processes import Rounds, clean_environment, hosts_for, interleave, progress
from benchmarks.harness.report import Figure, Report, estimate
from benchmarks.harness.startup import startup_ms
from benchmarks.harness.traffic import cost_per_ordinary_span, cost_per_run_on_threads, loop_latency
from benchmarks.harness.workload import Shape

ORDINARY_MICROSECONDS, ORDINARY_SHARE = 3, 0.1
STARTUP_MILLISECONDS = 30

MODES = {"plain SDK": plain, "not kept": ours.not_kept, "structure": ours.structure_only, "masked": ours.masked}
PEER = {"Langfuse, masked": partial(vendors.langfuse_hook, True)}


def _value(rounds: Rounds, name: str, job: Hashable, field: str) -> Figure:
    return estimate(rounds, lambda one: getattr(one[name, job], field))


def _added(rounds: Rounds, name: str, job: Hashable, field: str) -> Figure:
    return estimate(rounds, lambda one: getattr(one[name, job], field) - getattr(one["plain SDK", job], field))


def _ratio(rounds: Rounds, name: str, job: Hashable) -> Figure:
    return estimate(rounds, lambda one: one[name, job].process / one["plain SDK", job].process)


def ordinary_rows(report: Report, quick: bool) -> Iterator[list[Any]]:
    for sampled in (True, False):
        sampler = ParentBasedTraceIdRatio(float(sampled))
        jobs = {
            place: (cost_per_ordinary_span, 500, nested, sampled)
            for place, nested in (("root", False), ("child", True))
        }
        with hosts_for({"plain SDK": partial(plain, sampler), "ours": partial(ours.not_kept, sampler)}) as hosts:
            rounds = interleave(hosts, jobs, 11 if quick else 45)
        for place in jobs:
            sdk = _value(rounds, "plain SDK", place, "caller").value
            target = max(ORDINARY_MICROSECONDS, sdk * ORDINARY_SHARE)
            verdict = report.judge(_added(rounds, "ours", place, "caller"), target, 1)
            yield [f"{place}, {'sampled' if sampled else 'not sampled'}", f"{sdk:.1f}", *verdict]


def ordinary(report: Report, quick: bool) -> None:
    title = "An ordinary span with 8 attributes: µs of CPU on the application's thread"
    report.table(title, ["", "the SDK's own", "added by us", "target", ""], ordinary_rows(report, quick))


def print_costs(report: Report, subject: str, names: list[str], spans: dict[str, float], rounds: Rounds) -> None:
    """`spans` has the number of spans in one run of each job."""
    sdk, *others = names

    def process_row(job: str) -> list[str]:
        ratios = (f"{_ratio(rounds, name, job).value:.2f}" for name in others)
        return [job, f"{_value(rounds, sdk, job, 'process').value:,.0f} µs", *ratios]

    def caller_row(job: str) -> list[str]:
        added = (f"{_added(rounds, name, job, 'caller').value / spans[job]:+.1f}" for name in others)
        return [job, f"{_value(rounds, sdk, job, 'caller').value / spans[job]:.1f}", *added]

    columns = ["", *names]
    report.table(f"{subject}: whole-process CPU per run, as a multiple of the SDK's", columns, map(process_row, spans))
    report.table(f"{subject}: µs per span on the application's threads", columns, map(caller_row, spans))


def shapes(report: Report, quick: bool) -> None:
    jobs = {
        "32 KB": (cost_per_run, Shape(32), 80),
        "32 KB, non-ASCII": (cost_per_run, Shape(32, script="non-ascii"), 80),
        "32 KB, 16 threads": (cost_per_run_on_threads, Shape(32), 10, 16),
        "320 KB, 200 tool calls": (cost_per_run, Shape(320, tool_calls=200), 4),
    }
    with hosts_for(MODES | PEER) as hosts:
        for host in hosts.values():
            for _, shape, *_ in jobs.values():
                host.run(check_output, shape)
        rounds = interleave(hosts, jobs, 3 if quick else 11)
    print_costs(report, "Other loads", list(hosts), {name: job[1].spans for name, job in jobs.items()}, rounds)


def set_ups(report: Report, quick: bool) -> None:
    shape = Shape(32)
    with hosts_for({"plain SDK": plain, "by code": ours.structure_only, "zero-code": ours.zero_code}) as hosts:
        for host in hosts.values():
            host.run(check_output, shape)
        rounds = interleave(hosts, {"32 KB, structure": (cost_per_run, shape, 80)}, 5 if quick else 21)
    print_costs(report, "Set-ups", list(hosts), {"32 KB, structure": shape.spans}, rounds)


def event_loop(report: Report, quick: bool) -> None:
    per_second, work_seconds = 250, 0.001
    job = (loop_latency, Shape(32), 2 * per_second, per_second, work_seconds)
    with hosts_for(MODES | PEER) as hosts:
        rounds = interleave(hosts, {"loop": job}, 1 if quick else 5)
    report.table(
        f"An event loop with {per_second} requests a second, each {work_seconds * 1000:g} ms of work and a 32 KB run",
        ["", "median latency, ms", "p99, ms"],
        ([name, *(_value(rounds, name, "loop", field).text(1) for field in ("median", "p99"))] for name in hosts),
    )


def start_up(report: Report, quick: bool) -> None:
    clean_environment()
    startup_ms()  # Writes the bytecode.
    rounds = [startup_ms() for _ in progress(range(3 if quick else 11))]

    def total(*parts: str) -> Figure:
        return estimate(rounds, lambda one: sum(one[part] for part in parts))

    rows = [
        ["Python and the SDK", total("sdk").text(1)],
        ["  import agent_capture", total("import").text(1)],
        ["  install()", total("install").text(1)],
        ["  both", *report.judge(total("import", "install"), STARTUP_MILLISECONDS, 1)],
        ["opentelemetry-instrument without us", total("launcher").text(1)],
        ["  added by us", total("zero-code").text(1)],
    ]
    report.table("Start-up: ms of CPU", ["", "found", "target", ""], rows)


PARTS = {"ordinary": ordinary, "shapes": shapes, "loop": event_loop, "set-ups": set_ups, "start-up": start_up}

if __name__ == "__main__":
    run_parts(PARTS, __doc__, "langfuse")
