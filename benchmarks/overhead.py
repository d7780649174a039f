"""What we add to the plain SDK on inputs beyond the peers' workload."""

from collections.abc import Hashable, Iterator
from functools import partial
from itertools import product
from typing import Annotated, Any

import typer
from opentelemetry.sdk.trace.sampling import ParentBasedTraceIdRatio

from benchmarks.harness import ours, vendors
from benchmarks.harness.command import Quick, chosen, run_command
from benchmarks.harness.measure import check_output, cost_per_run
from benchmarks.harness.pipeline import plain
from benchmarks.harness.processes import Build, Job, Rounds, clean_environment, hosts_for, interleave, progress
from benchmarks.harness.profile import print_profile
from benchmarks.harness.recordings import check_play, cost_per_play, recordings_of
from benchmarks.harness.report import Figure, Report, estimate
from benchmarks.harness.startup import startup_ms
from benchmarks.harness.traffic import (
    cost_per_ordinary_log,
    cost_per_ordinary_span,
    cost_per_run_on_threads,
    loop_latency,
)
from benchmarks.harness.workload import Shape

MODES = {
    "plain SDK": ours.not_installed,
    "not kept": ours.not_kept,
    "structure": ours.structure_only,
    "masked": ours.masked,
}
MODES_AND_PEER = {"plain SDK": plain, "Langfuse, masked": partial(vendors.langfuse_hook, True)} | MODES

ORDINARY_SPANS = 500
SHAPES = {
    "32KB": (cost_per_run, Shape(32), 80),
    "32KB-non-ascii": (cost_per_run, Shape(32, script="non-ascii"), 80),
    "32KB-16-threads": (cost_per_run_on_threads, Shape(32), 10, 16),
    "320KB-200-tool-calls": (cost_per_run, Shape(320, tool_calls=200), 4),
}


def _value(rounds: Rounds, name: str, job: Hashable, field: str) -> Figure:
    return estimate(rounds, lambda one: getattr(one[name, job], field))


def _added(rounds: Rounds, name: str, job: Hashable, field: str) -> Figure:
    return estimate(rounds, lambda one: getattr(one[name, job], field) - getattr(one["plain SDK", job], field))


def _ratio(rounds: Rounds, name: str, job: Hashable) -> Figure:
    return estimate(rounds, lambda one: one[name, job].process / one["plain SDK", job].process)


def ordinary_rows(quick: bool) -> Iterator[list[Any]]:
    for sampled in (True, False):
        sampler = ParentBasedTraceIdRatio(float(sampled))
        jobs = {
            place: (cost_per_ordinary_span, ORDINARY_SPANS, nested, sampled)
            for place, nested in (("root", False), ("child", True))
        }
        with hosts_for({"plain SDK": partial(plain, sampler), "ours": partial(ours.not_kept, sampler)}) as hosts:
            rounds = interleave(hosts, jobs, 11 if quick else 45)
        for place in jobs:
            sdk = _value(rounds, "plain SDK", place, "caller").value
            added = _added(rounds, "ours", place, "caller")
            yield [f"{place}, {'sampled' if sampled else 'not sampled'}", f"{sdk:.1f}", added.text(1)]


def log_rows(quick: bool) -> Iterator[list[Any]]:
    for failed_runs in (0, 20):
        jobs = {length: (cost_per_ordinary_log, 200, length, failed_runs) for length in (100, 10_000)}
        with hosts_for({"plain SDK": ours.not_installed, "ours": ours.not_kept}) as hosts:
            rounds = interleave(hosts, jobs, 5 if quick else 21)
        for length in jobs:
            sdk, added = _value(rounds, "plain SDK", length, "caller"), _added(rounds, "ours", length, "caller")
            yield [f"{length:,} characters, after {failed_runs} failed runs", f"{sdk.value:.1f}", added.text(1)]


def ordinary(report: Report, quick: bool) -> None:
    title = "An ordinary span with 8 attributes: µs of CPU on the application's thread"
    report.table(title, ["", "the SDK's own", "added by us"], ordinary_rows(quick))
    report.table("An ordinary log record", ["", "the SDK's own", "added by us"], log_rows(quick))


def recording_jobs(scenario: str) -> dict[str, Job]:
    return {name: (cost_per_play, found, max(5, 100 // found.spans)) for name, found in recordings_of(scenario).items()}


def compare(report: Report, title: str, builds: dict[str, Build], jobs: dict[str, Job], check: Any, count: int) -> None:
    """A job's first argument is its input, which `check` takes too. The plain SDK comes first, and one of ours last."""
    with hosts_for(builds) as hosts:
        for host, job in product(hosts.values(), jobs.values()):
            host.run(check, job[1])
        rounds = interleave(hosts, jobs, count)
    sdk, *others = builds

    def row(job: str) -> list[Any]:
        load = jobs[job][1]
        items = load.spans + getattr(load, "logs", 0)
        own = _value(rounds, sdk, job, "caller").value / items
        added = Figure(_added(rounds, others[-1], job, "caller").value / items)
        return [
            job,
            f"{_value(rounds, sdk, job, 'process').value:,.0f} µs",
            *(f"{_ratio(rounds, name, job).value:.2f}" for name in others),
            f"{own:.0f}",
            added.text(0),
        ]

    report.table(
        f"{title}: CPU as a multiple of the SDK's; then µs per span or log record on the application's thread",
        ["", *builds, "SDK", "added"],
        map(row, jobs),
    )


def recordings(report: Report, quick: bool) -> None:
    count, keeping = 3 if quick else 9, {name: build for name, build in MODES.items() if name != "not kept"}
    compare(report, "Good runs", MODES, recording_jobs("ok"), check_play, count)
    compare(report, "Failed runs", keeping, recording_jobs("model_error"), check_play, count)


def shapes(report: Report, quick: bool) -> None:
    compare(report, "Other loads", MODES_AND_PEER, SHAPES, check_output, 3 if quick else 11)


def set_ups(report: Report, quick: bool) -> None:
    builds = {"plain SDK": plain, "by code": ours.structure_only, "zero-code": ours.zero_code}
    compare(report, "Set-ups", builds, {"32KB": SHAPES["32KB"]}, check_output, 5 if quick else 21)


def event_loop(report: Report, quick: bool) -> None:
    per_second, work_seconds = 250, 0.001
    job = (loop_latency, Shape(32), 2 * per_second, per_second, work_seconds)
    with hosts_for(MODES_AND_PEER) as hosts:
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
        ["  both", total("import", "install").text(1)],
        ["opentelemetry-instrument without us", total("launcher").text(1)],
        ["  added by us", total("zero-code").text(1)],
    ]
    report.table("Start-up: ms of CPU", ["", "found"], rows)


PARTS = {
    "ordinary": ordinary,
    "recordings": recordings,
    "shapes": shapes,
    "loop": event_loop,
    "set-ups": set_ups,
    "start-up": start_up,
}


def main(
    quick: Quick = False,
    only: Annotated[str, typer.Option(help=f"Parts, comma-separated: {', '.join(PARTS)}.")] = "",
    profile: Annotated[str, typer.Option(help="Profile these rows instead, masked: ordinary, strands/ok...")] = "",
) -> None:
    report = Report("langfuse")
    if profile:
        jobs = {"ordinary": (cost_per_ordinary_span, ORDINARY_SPANS, False, True), **SHAPES}
        jobs |= recording_jobs("ok") | recording_jobs("model_error")
        for name in chosen(profile, jobs, "--profile"):
            print_profile(report, name, ours.masked, jobs[name])
        return
    for name in chosen(only, PARTS, "--only"):
        PARTS[name](report, quick)


if __name__ == "__main__":
    run_command(main, __doc__)
