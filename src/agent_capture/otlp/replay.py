"""From whole traces to records, with no thread and no time-out. This is what `agent-capture replay` runs."""

from collections import Counter
from collections.abc import Iterable, Iterator

from agent_capture.assembly.event import read_event
from agent_capture.core.record import CaptureRecord
from agent_capture.core.step import Run
from agent_capture.guard.guard import Guard
from agent_capture.guard.run_errors import RunErrors
from agent_capture.otlp.spans import Batch
from agent_capture.otlp.traces import Trace, was_guarded
from agent_capture.pipeline.decision import Decider, DroppedError
from agent_capture.readers.registry import registered
from agent_capture.settings import Settings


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
        self._decider = Decider()

    def records(self, traces: Iterable[Batch]) -> Iterator[CaptureRecord]:
        """Yield the record of each run that is selected."""
        guard = Guard(self._registry, RunErrors())
        for telemetry in traces:
            trace = Trace(telemetry, self._registry, guard)
            runs = trace.runs(self._settings.bare_calls)
            if not runs and not self.runs:
                self._note_trace_without_run(trace)
            for run in runs:
                record = self._record_of(run)
                if record is not None:
                    yield record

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

    def _record_of(self, run: Run) -> CaptureRecord | None:
        """Count a run, and return its record unless it was guarded already, is not selected or is dropped."""
        if was_guarded(run):
            self._guarded_runs += 1
            return None
        self.runs += 1
        event = read_event(run, self._settings.limits, self._registry)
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
