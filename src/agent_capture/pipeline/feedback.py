"""Feedback in the background: redact its comment, note and send the verdict, and deliver the runs that it promotes."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import partial

import msgspec

from agent_capture.core.feedback import EPOCH, EVALUATION_EVENT_NAME, FEEDBACK_EVENT_NAME, FEEDBACK_REASON, Feedback
from agent_capture.core.json_values import as_text
from agent_capture.core.record import CaptureRecord
from agent_capture.core.span import ResourceView
from agent_capture.otlp.encoding import LogData, PlainResource, span_ids
from agent_capture.pipeline.building import record_id
from agent_capture.pipeline.counters import Counters, Loss
from agent_capture.pipeline.decision import DroppedError, redact
from agent_capture.pipeline.destination import PendingLog
from agent_capture.pipeline.hold import Hold, Keep
from agent_capture.pipeline.sender import Router, Sender, local_store
from agent_capture.pipeline.worker import Worker
from agent_capture.settings import Settings

_FEEDBACK_BYTES = 1024
_MAX_EXPIRY_INTERVAL_SECONDS = 10.0


@dataclasses.dataclass
class _Job:
    """One piece of feedback on its way through the worker."""

    feedback: Feedback
    settings: Settings
    is_own: bool
    is_early: bool


class FeedbackStage:
    """The part of a pipeline that takes feedback, and holds the runs that wait for it."""

    def __init__(self, counters: Counters, worker: Worker, sender: Sender, router: Router) -> None:
        self._counters = counters
        self._worker = worker
        self._sender = sender
        self._router = router
        self._hold: Hold | None = None
        self._next_expiry = 0.0

    def submit(self, feedback: Feedback, settings: Settings, comment: str | None, is_own: bool, is_early: bool) -> None:
        """Queue feedback behind the runs that have ended. It never blocks. See `Pipeline.feedback`."""
        job = _Job(feedback, settings, is_own, is_early)
        queue = self._worker.batcher.call
        # A call of its own, so that the verdict outlives a redactor that hangs.
        if comment and settings.redactor and not queue(partial(self._redact, job, comment), 4 * len(comment)):
            self._counters.problem("comment_dropped", "the queue is full")
        if not queue(partial(self._handle, job), _FEEDBACK_BYTES):
            self._counters.problem("feedback_backlog")

    def tick(self, settings: Settings) -> None:
        """Have expired runs deleted now and then. For the supervisor's thread."""
        if local_store(settings) is not None and time.monotonic() >= self._next_expiry:
            interval = _MAX_EXPIRY_INTERVAL_SECONDS
            self._next_expiry = time.monotonic() + min(interval, (settings.hold or interval) / 32)
            self._worker.batcher.call(partial(self._delete_expired, settings), _FEEDBACK_BYTES)

    # These run on the worker's thread.

    def hold(self, record: CaptureRecord, settings: Settings) -> None:
        """Hold the record of a run that was not selected."""
        hold = self._hold_for(settings)
        if hold is not None and settings.hold:
            with self._promoting(settings) as keep:
                hold.add_run(record, settings.hold, settings.max_held_bytes, keep)

    def _redact(self, job: _Job, comment: str) -> None:
        """Pass a comment through the redactor, as the input of an otherwise empty record, and add it to the job."""
        if local_store(job.settings) is None and job.settings.record_exporter is None:
            self._counters.problem("comment_dropped", "it needs a LocalCaptureStore or a record exporter")
            return
        feedback = job.feedback
        raw = CaptureRecord(
            id=record_id(feedback.run_id),
            captured_at=feedback.time.isoformat(),
            agent_name="",
            invocation_id=feedback.run_id,
            reasons=(FEEDBACK_REASON,),
            status="completed",
            input_text=as_text(comment),
            output_text="",
            content="redacted",
        )
        try:
            redacted = redact(raw, job.settings.redactor, self._worker.call)
        except DroppedError as dropped:
            self._counters.problem("comment_dropped", dropped.reason)
        else:
            job.feedback = msgspec.structs.replace(feedback, comment=as_text(redacted.input_text) or None)

    def _handle(self, job: _Job) -> None:
        """Note feedback in the store, send it to a record exporter, and emit the standard event if it is our own."""
        feedback, settings = job.feedback, job.settings
        hold = self._hold_for(settings)
        if hold is not None:
            with self._promoting(settings) as keep:
                hold.add_feedback(feedback, keep, is_early=job.is_early)
        if settings.record_exporter is not None:
            self._send(FEEDBACK_EVENT_NAME, feedback, job)
        if not job.is_own:
            return
        without_comment = msgspec.structs.replace(feedback, comment=None)
        if settings.record_exporter is None:
            # Records go with the application's logs, and so this route leads there.
            self._send(EVALUATION_EVENT_NAME, without_comment, job)
        elif not self._sender.batcher.call(partial(self._emit, without_comment), _FEEDBACK_BYTES):
            self._counters.problem("feedback_backlog")

    def _send(self, event_name: str, feedback: Feedback, job: _Job) -> None:
        receipt = partial(self._count_loss, "feedback_not_sent")
        pending = PendingLog(log_of(event_name, feedback, self._worker.resource), receipt, None, feedback.run_id)
        self._sender.put(pending, job.settings, stored=local_store(job.settings) is not None)

    @contextmanager
    def _promoting(self, settings: Settings) -> Iterator[Keep]:
        """Yield what stores a promoted run. Sending waits until the block ends, when no held file is locked.

        These runs were counted as not selected, and perhaps by another process.
        """
        promoted: list[tuple[CaptureRecord, bool]] = []
        yield lambda record: promoted.append((record, self._worker.store(record, settings)))
        for record, stored in promoted:
            service = {"service.name": record.service, "service.version": record.release}
            known = {key: value for key, value in service.items() if value}
            resource = PlainResource({**self._worker.resource.attributes, **known})
            time_ns = _nanoseconds(datetime.fromisoformat(record.captured_at))
            log = self._worker.log_of(record, resource, time_ns, settings)
            log.trace_id, log.span_id = span_ids(record.invocation_id)
            receipt = partial(self._count_loss, "promoted_not_sent")
            self._sender.put(PendingLog(log, receipt, record.user_hash, record.invocation_id), settings, stored)

    def _delete_expired(self, settings: Settings) -> None:
        hold = self._hold_for(settings)
        if hold is not None:
            hold.delete_expired()

    def _hold_for(self, settings: Settings) -> Hold | None:
        """Return the `Hold` of the settings' store, or None if that is no local one."""
        store = local_store(settings)
        if store is None:
            return None
        if self._hold is None or self._hold.directory != store.directory:
            self._hold = Hold(store.directory, self._counters.problem)
            with self._promoting(settings) as keep:
                self._hold.resume(keep)
        return self._hold

    # These run on other threads.

    def _emit(self, feedback: Feedback) -> None:
        try:
            self._router.emit(log_of(EVALUATION_EVENT_NAME, feedback, self._worker.resource))
        except Exception as error:
            self._counters.problem("feedback_not_sent", type(error).__name__)

    def _count_loss(self, reason: str, loss: Loss | None) -> None:
        if loss is not None:
            self._counters.problem(reason, loss.reason)


def log_of(event_name: str, feedback: Feedback, resource: ResourceView) -> LogData:
    """The log record of a verdict, in its run's trace. Its body is the comment."""
    size = _FEEDBACK_BYTES + 4 * len(feedback.comment or "")
    log = LogData(event_name, feedback.comment, feedback.attributes(), resource, _nanoseconds(feedback.time), size)
    log.trace_id, log.span_id = feedback.span_ids
    return log


def _nanoseconds(moment: datetime) -> int:
    return (moment - EPOCH) // timedelta(microseconds=1) * 1000
