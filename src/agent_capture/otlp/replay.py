"""From whole traces to records, with no thread and no time-out. This is what `agent-capture replay` runs."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

from agent_capture.assembly.event import RunEvent, read_event, read_together
from agent_capture.core.record import CaptureRecord
from agent_capture.core.step import Run
from agent_capture.guard.guard import Guard
from agent_capture.guard.run_errors import RunErrors
from agent_capture.otlp.spans import Batch
from agent_capture.otlp.traces import Trace, was_guarded
from agent_capture.pipeline.decision import Decider, DroppedError, fields_sure_to_be_read
from agent_capture.readers.registry import registered
from agent_capture.settings import Settings

# Reading them together saves a tenth of the time. Their parsed payloads are then held together too.
_RUNS_READ_TOGETHER = 16


class Replay:
    """Turns traces into records, and keeps what is needed to say why there were none."""

    def __init__(self, settings: Settings) -> None:
        self.runs = self.kept = 0
        self.losses: Counter[str] = Counter()
        self._settings = settings
        self._guarded_runs = self._ai_spans = self._model_calls = self._orphans = 0
        self._content_switch: str | None = None
        self._has_content = False
        self._registry = registered()
        self._guard = Guard(self._registry, RunErrors())
        self._decider = Decider()

    def records(self, groups: Iterable[list[Batch]]) -> Iterator[CaptureRecord]:
        """Yield the record of each run that is selected, given traces in the groups that memory holds at once."""
        for group in groups:
            waiting = (run for telemetry in group for run in self._runs_in(telemetry))
            while runs := list(islice(waiting, _RUNS_READ_TOGETHER)):
                events = [read_event(run, self._settings.limits, self._registry) for run in runs]
                read_together(events, fields_sure_to_be_read(self._settings))
                yield from filter(None, map(self._record_of, runs, events))

    def remarks(self, spans: int) -> Iterator[str]:
        """Say why there was no run, or why the runs are empty."""
        if self._guarded_runs:
            yield f"Passed over runs whose content a guard has already removed: {self._guarded_runs:,}."
        if self._content_switch and not self._has_content:
            yield f"warning: these runs have no content. The switch: {self._content_switch}"
        if self.runs or self._guarded_runs:
            return
        if not spans:
            yield "There are no spans. Give the file of traces too."
        elif not self._ai_spans:
            yield "No span is from an AI library that has a reader. docs/frameworks.md lists those."
        elif self._model_calls:
            yield f"No agent span is around the model calls ({self._model_calls:,}). --bare-calls makes runs of them."
        else:
            yield f"Of the AI spans ({self._ai_spans:,}), none is an agent, a workflow or a model call."
        if self._orphans:
            yield f"Some spans ({self._orphans:,}) lack their parent. It has not ended, or it is in another file."

    def _runs_in(self, telemetry: Batch) -> list[Run]:
        """Count a trace's runs, and return those that no guard has emptied already."""
        trace = Trace(telemetry, self._registry, self._guard)
        found = trace.runs(self._settings.bare_calls)
        if not found and not self.runs:
            self._note_trace_without_run(trace)
        runs = [run for run in found if not was_guarded(run)]
        self._guarded_runs += len(found) - len(runs)
        self.runs += len(runs)
        return runs

    def _record_of(self, run: Run, event: RunEvent) -> CaptureRecord | None:
        """Return a run's record, unless it is not selected or is dropped."""
        if self._settings.needs_content and not self._has_content:
            self._has_content = event.has_content
            self._content_switch = self._registry.reader_for(run.root).content_switch
        try:
            decision = self._decider.decide(run, event, self._settings)
        except DroppedError as dropped:
            self.losses[dropped.reason] += 1
            return None
        if decision is None:
            return None
        self.kept += 1
        return decision.record

    def _note_trace_without_run(self, trace: Trace) -> None:
        self._ai_spans += sum(step.is_ai for step in trace.top_down)
        self._model_calls += sum(map(trace.is_model_call, trace.top_down))
        self._orphans += sum(not top.span.is_entry for top in trace.tops)
