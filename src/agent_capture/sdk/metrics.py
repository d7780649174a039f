"""The counters as OpenTelemetry metrics. They are read on collection, so counting costs a run nothing."""

from collections import Counter
from collections.abc import Callable, Mapping

from opentelemetry import metrics
from opentelemetry.metrics import CallbackOptions, Observation

from agent_capture.pipeline.counters import Stats
from agent_capture.version import __version__

# Each metric's name, the field of `Stats` that it shows, its unit and its description.
_COUNTERS = (
    ("runs.seen", "runs_seen", "{run}", "Runs that have ended or were abandoned"),
    ("runs.not_selected", "not_selected", "{run}", "Runs kept by neither rule nor sample"),
    ("runs.emitted", "emitted", "{run}", "Runs whose record was accepted by every destination"),
    ("runs.dropped", "dropped", "{run}", "Runs whose record was not made or did not arrive"),
    ("records.resent", "resent", "{record}", "Records that an earlier process left in the outbox, now delivered"),
    ("problems", "problems", "{problem}", "Cuts and faults that cost no record"),
)
_LEVELS = (
    ("runs.pending", "pending", "{run}", "Runs that are queued, being sent, or in the outbox"),
    ("runs.open", "open_runs", "{run}", "Runs in progress"),
    ("memory.held", "held_bytes", "By", "What counts against the memory limit"),
)
_BY_REASON = ("dropped", "problems")


def publish(all_stats: Callable[[], list[Stats]]) -> None:
    """Register the instruments on the global MeterProvider, which may be set later. Set-ups are added up."""
    meter = metrics.get_meter("agent_capture", __version__)

    def observer(field: str) -> Callable[[CallbackOptions], list[Observation]]:
        def observe(options: CallbackOptions) -> list[Observation]:
            values = [getattr(stats, field) for stats in all_stats()]
            return _by_reason(values) if field in _BY_REASON else [Observation(sum(values))]

        return observe

    for name, field, unit, description in _COUNTERS:
        meter.create_observable_counter(f"agent_capture.{name}", [observer(field)], unit, description)
    for name, field, unit, description in _LEVELS:
        meter.create_observable_up_down_counter(f"agent_capture.{name}", [observer(field)], unit, description)


def _by_reason(counts: list[Mapping[str, int]]) -> list[Observation]:
    totals = sum(map(Counter, counts), Counter[str]())
    return [Observation(total, {"reason": reason}) for reason, total in totals.items()]
