"""The books as OpenTelemetry metrics. They are read on collection, so counting costs a run nothing."""

from collections.abc import Callable, Iterable
from typing import Any

from opentelemetry import metrics
from opentelemetry.metrics import Observation

from agent_capture.pipeline.counters import Stats
from agent_capture.version import __version__


def publish(all_stats: Callable[[], list[Stats]]) -> None:
    """Register the instruments on the global MeterProvider, which may be set later. Set-ups are added up."""
    meter = metrics.get_meter("agent_capture", __version__)

    def total(field: str) -> list[Callable[[Any], Iterable[Observation]]]:
        return [lambda options: [Observation(sum(getattr(stats, field) for stats in all_stats()))]]

    def by_reason(field: str) -> list[Callable[[Any], Iterable[Observation]]]:
        def observe(options: Any) -> Iterable[Observation]:
            counts = [getattr(stats, field) for stats in all_stats()]
            for reason in set().union(*counts):
                yield Observation(sum(count.get(reason, 0) for count in counts), {"reason": reason})

        return [observe]

    counter, level = meter.create_observable_counter, meter.create_observable_up_down_counter
    counter("agent_capture.runs.seen", total("runs_seen"), "{run}", "Runs that have ended or were abandoned")
    counter("agent_capture.runs.not_selected", total("not_selected"), "{run}", "Runs kept by neither rule nor sample")
    counter("agent_capture.runs.emitted", total("emitted"), "{run}", "Runs whose record was handed on")
    counter("agent_capture.runs.dropped", by_reason("dropped"), "{run}", "Runs that were lost")
    counter("agent_capture.problems", by_reason("problems"), "{problem}", "Cuts and faults that cost no record")
    level("agent_capture.runs.pending", total("pending"), "{run}", "Runs that wait for the worker or the sender")
    level("agent_capture.runs.open", total("open_runs"), "{run}", "Runs in progress")
    level("agent_capture.memory.held", total("held_bytes"), "By", "What counts against the memory limit")
