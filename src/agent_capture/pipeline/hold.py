"""What feedback does to a store: it is noted, and if it is bad it makes a held run a record.

Processes that share a store need no other link. One notes feedback and then looks for the held run. Another holds a
run and then looks for its feedback. Whichever comes second finds the other's line. If that one is killed, the next
process to start finds both.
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
from agent_capture.stores.feedback import FeedbackLog, HeldRun, HeldRuns
from agent_capture.stores.files import lines_backwards

# Only feedback that comes before its run has to be remembered, so the latest is enough.
_REMEMBERED_TRACES = 10_000
# How far back the records are searched for a run, which decides no more than whether a problem is counted.
_SEARCHED_RECORDS = 20_000

Keep = Callable[[CaptureRecord], object]
"""Stores a run that has become a record."""


class Hold:
    """Holds runs in the store at `directory`, and hands those that bad feedback makes records to a `Keep`.

    Its methods block on the disk and raise no `OSError`. Call them from one thread. `count_problem` is given a reason,
    a detail without content, and a number.
    """

    def __init__(self, directory: Path, count_problem: Callable[[str, str, int], None]) -> None:
        self.directory = directory
        self._count_problem = count_problem
        self._held = HeldRuns(directory)
        self._log = FeedbackLog(directory)
        self._index = FeedbackIndex()

    def add_run(self, record: CaptureRecord, seconds: float, max_bytes: int, keep: Keep) -> None:
        """Hold a redacted run, or promote it if its bad feedback came first."""
        try:
            given_up = self._held.add(record, seconds, max_bytes)
            if given_up:
                self._count_problem("hold_full", "", given_up)
            self._catch_up()
        except OSError as error:
            self._count_problem("hold_error", type(error).__name__, 1)
            if self._is_disliked(record.invocation_id):
                keep(record)
            return
        self._index.note_run(record.invocation_id)
        if self._is_disliked(record.invocation_id):
            self._promote(self._find(trace_of(record.invocation_id)), keep)

    def add_feedback(self, feedback: Feedback, keep: Keep, *, is_early: bool = False) -> None:
        """Note feedback, whose comment is already redacted, and promote the held runs that it dislikes.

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
        if not feedback.good:
            self._promote_named(feedback, keep, is_early)

    def resume(self, keep: Keep) -> None:
        """Promote the disliked runs that a process left behind when it was killed."""
        try:
            self._catch_up()
            if not self._index:
                return
            for run_id in filter(self._is_disliked, self._held.run_ids()):
                if not self._is_for_another_run(run_id):
                    self._promote(self._find(run_id), keep)
        except OSError as error:
            self._count_problem("hold_error", type(error).__name__, 1)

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

    def _is_for_another_run(self, run_id: str) -> bool:
        """Whether its feedback, which seems to mean its trace, names another run of that trace."""
        feedback = self._index.for_run(run_id)
        if feedback is None or not feedback.any_span or feedback.run_id == run_id:
            return False
        return self._has_run(feedback.run_id)

    def _promote_named(self, feedback: Feedback, keep: Keep, is_early: bool) -> None:
        """Promote the held runs that bad feedback names. Count a problem if they have expired, or there are none."""
        named = feedback.trace_id if feedback.any_span else feedback.run_id
        runs = self._find(named)
        if any(run.has_expired for run in runs):
            self._count_problem("feedback_expired", "", 1)
        elif not runs and not is_early and not self._has_record(named):
            self._count_problem("feedback_unmatched", "", 1)
        self._promote(runs, keep)

    def _promote(self, runs: Iterable[HeldRun], keep: Keep) -> None:
        """Make a record of each of these runs that is disliked and has not expired."""
        for run in runs:
            if run.has_expired or not self._is_disliked(run.run_id):
                continue
            try:
                self._held.take(run, keep)
            except (OSError, ValueError) as error:
                self._count_problem("hold_error", type(error).__name__, 1)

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
