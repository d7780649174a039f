"""What feedback does to a store: it is noted, and if it is bad it makes a held run a record.

Processes that share a store need no other link. One notes feedback and then looks for the held run. Another holds a
run and then looks for its feedback. Whichever comes second finds the other's line.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import msgspec

from agent_capture.core.feedback import Feedback, FeedbackIndex, trace_of
from agent_capture.core.record import CaptureRecord
from agent_capture.stores import layout
from agent_capture.stores.feedback import FeedbackLog
from agent_capture.stores.files import lines_backwards
from agent_capture.stores.held import HeldRun, HeldRuns

# Only feedback that comes before its run has to be remembered, so the latest is enough.
_REMEMBERED_TRACES = 10_000
# How far back the records are searched for a run, which decides no more than whether a problem is counted.
_SEARCHED_RECORDS = 20_000


class Hold:
    """Holds runs in the store at `directory`, and hands back those that bad feedback has made records.

    Its methods block on the disk and raise no `OSError`. Call them from one thread. `count_problem` is given a reason,
    a detail without content, and a number.
    """

    def __init__(self, directory: Path, count_problem: Callable[[str, str, int], None]) -> None:
        self.directory = directory
        self._count_problem = count_problem
        self._held = HeldRuns(directory)
        self._log = FeedbackLog(directory)
        self._index = FeedbackIndex()

    def add_run(self, record: CaptureRecord, seconds: float, max_bytes: int) -> list[CaptureRecord]:
        """Hold a redacted run. Return the records to deliver: this one, if its bad feedback came first."""
        try:
            given_up = self._held.add(record, seconds, max_bytes)
            if given_up:
                self._count_problem("hold_full", "", given_up)
            self._catch_up()
        except OSError as error:
            self._count_problem("hold_error", type(error).__name__, 1)
            return [record] if self._is_disliked(record.invocation_id) else []
        self._index.note_run(record.invocation_id)
        if not self._is_disliked(record.invocation_id):
            return []
        return self._promote(self._find(trace_of(record.invocation_id)))

    def add_feedback(self, feedback: Feedback, *, is_early: bool = False) -> list[CaptureRecord]:
        """Note feedback, whose comment is already redacted. Return the held runs that it makes records.

        With `is_early` its run may still be open, so it is no problem that the store does not have it.
        """
        if feedback.any_span and self._has_run(feedback.run_id):
            feedback = msgspec.structs.replace(feedback, any_span=False)
        try:
            self._log.append(feedback)
            self._catch_up()
        except OSError as error:
            self._count_problem("feedback_not_stored", type(error).__name__, 1)
            self._index.add(feedback)
        if feedback.good:
            return []
        named = feedback.trace_id if feedback.any_span else feedback.run_id
        runs = self._find(named)
        if any(run.has_expired for run in runs):
            self._count_problem("feedback_expired", "", 1)
        elif not runs and not is_early and not self._has_record(named):
            self._count_problem("feedback_unmatched", "", 1)
        return self._promote(runs)

    def delete_expired(self) -> None:
        try:
            self._held.delete_expired()
        except OSError as error:
            self._count_problem("hold_error", type(error).__name__, 1)

    def _catch_up(self) -> None:
        """Learn of the feedback that any process has noted since yesterday."""
        today = layout.today()
        for feedback in self._log.read_new([today - timedelta(days=1), today]):
            self._index.add(feedback)
            if len(self._index) > 2 * _REMEMBERED_TRACES:
                self._index.keep_newest(_REMEMBERED_TRACES)

    def _is_disliked(self, run_id: str) -> bool:
        feedback = self._index.for_run(run_id)
        return feedback is not None and not feedback.good

    def _find(self, id_start: str) -> list[HeldRun]:
        try:
            return self._held.find(id_start)
        except OSError as error:
            self._count_problem("hold_error", type(error).__name__, 1)
            return []

    def _promote(self, runs: Iterable[HeldRun]) -> list[CaptureRecord]:
        records = []
        for run in runs:
            if run.has_expired or not self._is_disliked(run.run_id):
                continue
            try:
                record = self._held.take(run)
            except (OSError, ValueError) as error:
                self._count_problem("hold_error", type(error).__name__, 1)
            else:
                if record is not None:
                    records.append(record)
        return records

    def _has_run(self, run_id: str) -> bool:
        return bool(self._find(run_id)) or self._has_record(run_id)

    def _has_record(self, id_start: str) -> bool:
        """Whether a run whose id starts so is among the latest records."""
        wanted = f'"invocationId":"{id_start}'.encode()
        with suppress(OSError):
            for _, path in reversed(layout.day_files(self.directory)[-2:]):
                with path.open("rb") as file:
                    if any(wanted in line for line in itertools.islice(lines_backwards(file), _SEARCHED_RECORDS)):
                        return True
        return False
