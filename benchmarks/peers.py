"""Our added CPU per agent run, as a share of the cheapest peer's. Exits with 1 if a target is missed.

The method, and what keeps it fair to the peers, is in benchmarks/README.md.
"""

from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from benchmarks.harness import ours, vendors
from benchmarks.harness.command import Quick, chosen, run_command
from benchmarks.harness.measure import check_output, cost_per_run
from benchmarks.harness.pipeline import floor, plain
from benchmarks.harness.processes import Build, Job, Rounds, hosts_for, interleave
from benchmarks.harness.profile import print_profile
from benchmarks.harness.report import Report, estimate
from benchmarks.harness.workload import Shape

DROPPING, MASKING = "Dropping payloads", "Masking e-mails"
RUNS_PER_ROUND = {2: 250, 32: 250, 512: 64}
"""By a run's payload in KB."""
ROUNDS_PER_PROCESS = 10
"""Two processes of one pipeline differ by 1 or 2% for as long as they live, which no number of rounds evens out."""


class Entry(NamedTuple):
    label: str
    build: Build
    task: str | None = None
    targets: dict[int, float] | None = None
    """For ours: the largest share of the cheapest peer's added cost, by size."""

    @property
    def ours(self) -> bool:
        return self.targets is not None


PIPELINES = {
    "floor": Entry("floor: the SDK with no payload", floor),
    "plain": Entry("the SDK exporting the payloads", plain),
    "not-kept": Entry("ours, not kept by failed", ours.not_kept, DROPPING, {2: 0.2, 32: 0.2, 512: 0.2}),
    "suspicious": Entry("ours, not kept by suspicious", ours.not_suspicious, DROPPING, {2: 0.3, 32: 0.3, 512: 0.5}),
    "structure": Entry("ours, kept as structure", ours.structure_only, DROPPING, {2: 0.5, 32: 0.5, 512: 0.5}),
    "langfuse-hook-drop": Entry("Langfuse mask_otel_spans", partial(vendors.langfuse_hook, False), DROPPING),
    "langfuse-mask-drop": Entry("Langfuse mask=", partial(vendors.langfuse_mask, False), DROPPING),
    "openinference": Entry("OpenInference TraceConfig", vendors.openinference, DROPPING),
    "masked": Entry("ours, kept with the same mask", ours.masked, MASKING, {2: 0.5, 32: 0.35, 512: 0.2}),
    "built-in": Entry("ours, kept with the built-in mask", ours.built_in_mask, MASKING, {}),
    "langfuse-hook": Entry("Langfuse mask_otel_spans", partial(vendors.langfuse_hook, True), MASKING),
    "langfuse-mask": Entry("Langfuse mask=", partial(vendors.langfuse_mask, True), MASKING),
    "logfire": Entry("Logfire transform_string", vendors.logfire_transform, MASKING),
}
OURS = [name for name, entry in PIPELINES.items() if entry.ours]


class Results:
    def __init__(self, entries: dict[str, Entry], sizes: list[int], rounds: Rounds) -> None:
        self.entries, self.sizes, self.rounds = entries, sizes, rounds
        self.ours = {name: entry for name, entry in entries.items() if entry.ours}

    def added(self, name: str, size: int) -> float:
        return estimate(self.rounds, partial(_added, name, size)).value

    def cheapest_peer(self, task: str | None, size: int) -> str | None:
        peers = [name for name, entry in self.entries.items() if entry.task == task and not entry.ours]
        return min(peers, key=lambda name: self.added(name, size), default=None)


def _total(name: str, size: int, costs: Any) -> float:
    return costs[name, size].process


def _added(name: str, size: int, costs: Any) -> float:
    return _total(name, size, costs) - _total("floor", size, costs)


def _share(name: str, peer: str, size: int, costs: Any) -> float:
    return _added(name, size, costs) / _added(peer, size, costs)


def _per_span(name: str, size: int, costs: Any) -> float:
    return costs[name, size].caller / Shape(size).spans


def _added_per_span(name: str, size: int, costs: Any) -> float:
    return _per_span(name, size, costs) - _per_span("plain", size, costs)


def cost_rows(results: Results) -> Iterator[list[Any]]:
    for name, entry in results.entries.items():
        totals = [estimate(results.rounds, partial(_total, name, size)).value for size in results.sizes]
        added = [results.added(name, size) for size in results.sizes]
        label = f"{entry.task.split()[0].lower()}: {entry.label}" if entry.task else entry.label
        yield [label, *(f"{value:,.0f}" for value in (*totals, *added))]


def share_rows(results: Results, report: Report) -> Iterator[list[Any]]:
    for name, entry in results.ours.items():
        for size in results.sizes:
            if peer := results.cheapest_peer(entry.task, size):
                share = estimate(results.rounds, partial(_share, name, peer, size))
                cells = report.judge(share, entry.targets[size], 2) if entry.targets else [share.text(2)]
                yield [entry.label, f"{size} KB", PIPELINES[peer].label, *cells]


def caller_rows(results: Results) -> Iterator[list[Any]]:
    for name, entry in results.ours.items():
        added = (estimate(results.rounds, partial(_added_per_span, name, size)) for size in results.sizes)
        yield [entry.label, *(figure.text(1) for figure in added)]


def print_results(results: Results, report: Report) -> None:
    sizes = [f"{size} KB" for size in results.sizes]
    report.say(
        f"Medians of {len(results.rounds)} rounds, with 90% intervals. Nothing was lost; all output was checked."
    )
    report.table(
        "Whole-process CPU, µs per run", ["", *sizes, *(f"added, {size}" for size in sizes)], cost_rows(results)
    )
    report.table(
        "Our added CPU, as a share of the cheapest peer's",
        ["", "payload", "cheapest peer", "share", "target", ""],
        share_rows(results, report),
    )
    report.table("CPU that we add on the application's thread, µs per span", ["", *sizes], caller_rows(results))
    report.say(
        "\nA masked record holds the question, the answer and the tool results once: a fifth of this workload's text."
        "\nThe peers mask and export all of it, with the system prompt and each repeat of the conversation."
    )


def draw_chart(results: Results, path: Path) -> None:
    from benchmarks.harness.chart import Bar, draw

    groups: dict[str, list[Bar]] = {}
    for name, entry in results.entries.items():
        if entry.task:
            label = entry.label.replace("ours", "agent_capture")
            values = [results.added(name, size) for size in results.sizes]
            groups.setdefault(entry.task, []).append(Bar(label, entry.ours, values))
    columns = [f"{size} KB per run" for size in results.sizes]
    draw(path, "CPU added to one agent run, in µs (less is better)", columns, groups)


def job(size: int) -> Job:
    return cost_per_run, Shape(size), RUNS_PER_ROUND[size]


def measure(entries: dict[str, Entry], sizes: list[int], count: int) -> Results:
    rounds: Rounds = []
    while (left := count - len(rounds)) > 0:
        with hosts_for({name: entry.build for name, entry in entries.items()}) as hosts:
            for host, size in product(hosts.values(), sizes):
                host.run(check_output, Shape(size))
            rounds += interleave(hosts, {size: job(size) for size in sizes}, min(left, ROUNDS_PER_PROCESS))
    return Results(entries, sizes, rounds)


def main(
    quick: Quick = False,
    rounds: Annotated[int, typer.Option(min=1)] = 30,
    only: Annotated[str, typer.Option(help=f"Pipelines, comma-separated: {', '.join(PIPELINES)}.")] = "",
    sizes: Annotated[str, typer.Option(help="Payloads in KB, comma-separated.")] = "2,32,512",
    profile: Annotated[str, typer.Option(help=f"Profile one of ours instead: {', '.join(OURS)}.")] = "",
    chart: Annotated[Path | None, typer.Option(dir_okay=False, help="Also draw the figures in this SVG file.")] = None,
) -> None:
    kilobytes = chosen(sizes, RUNS_PER_ROUND, "--sizes")
    report = Report("langfuse", "logfire", "openinference-instrumentation")
    if profile:
        for name, size in product(chosen(profile, OURS, "--profile"), kilobytes):
            print_profile(report, f"{name}, one run of {size} KB", PIPELINES[name].build, job(size))
        return
    if chart and not chart.parent.is_dir():
        raise typer.BadParameter(f"there is no directory {chart.parent}", param_hint="--chart")
    names = ["floor", "plain", *chosen(only, PIPELINES, "--only")]
    results = measure({name: PIPELINES[name] for name in names}, kilobytes, 5 if quick else rounds)
    print_results(results, report)
    if chart:
        draw_chart(results, chart)
    report.finish()


if __name__ == "__main__":
    run_command(main, __doc__)
