"""The queue in front of one destination: batches, retries, splitting, and the outbox."""

from __future__ import annotations

import random
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct, field

from agent_capture import background
from agent_capture.core.json_values import memory_size
from agent_capture.lifecycle import Wait
from agent_capture.otlp.client import Client, Outcome, Reply
from agent_capture.otlp.encoding import LogData
from agent_capture.pipeline.batcher import Batcher
from agent_capture.pipeline.budget import Quota
from agent_capture.pipeline.counters import Counters, Loss
from agent_capture.stores import outbox
from agent_capture.stores.files import append_lines, locked
from agent_capture.stores.local import LocalCaptureStore

# What a log record holds in memory beyond its texts.
_LOG_BYTES = 2048
_LINGER_SECONDS = 0.4
_FIRST_RETRY_SECONDS = 0.25
_LONGEST_RETRY_SECONDS = 5.0
_LONGEST_RETRY_AFTER_SECONDS = 3600.0
# A request that gets no answer is halved down to this size, in case its size is the cause.
_MODEST_REQUEST_BYTES = 256 * 1024
_FILE_BYTES = 512

# The application's own generator may be seeded.
_jitter = random.SystemRandom()


Receipt = Callable[[Loss | None], None]
"""Is called once for a log record: with None if it was accepted."""


class PendingLog(Struct):
    """A log record on its way. The user and the run are for the outbox, where `forget` looks for them."""

    log: LogData
    receipt: Receipt
    user_hash: str | None = None
    invocation_id: str | None = None
    line: int = 0
    """Its number in an outbox file."""
    held_bytes: int = 0
    """What it counts against the memory limit while it is queued, from `held_bytes_of`."""


def held_bytes_of(log: LogData) -> int:
    """Return the memory that a log record keeps alive. One emoji makes a text take five times its encoded size."""
    # A small record has little text, and measuring it would add 3 µs to every run.
    texts = memory_size(log.body) if log.size > _LOG_BYTES else log.size
    return texts + _LOG_BYTES


class _File(Struct, eq=False):
    """A batch in the outbox. It takes more records until it is sealed, which happens when its turn has come."""

    path: Path
    size: int = 0
    receipts: list[Receipt] = field(default_factory=list)
    """One for each line. A file that was taken over from another process has none."""
    sealed: bool = False


class Destination:
    """Sends to one client, on a thread of its own, so that a dead destination holds up nothing else.

    With a `store`, records are written to its outbox before the first attempt, so they outlive the process however
    it ends. Without one, or when the outbox is full, they wait in memory.
    """

    def __init__(
        self, client: Client, store: LocalCaptureStore | None, counters: Counters, quota: Quota, batch_bytes: int
    ) -> None:
        self._client = client
        self._counters = counters
        self._outbox = None if store is None else outbox.Outbox(store.directory, client.identity)
        self._files: dict[_File, None] = {}
        self._open_file: _File | None = None
        self._retry_now = background.Signal()
        self._retry_seconds = _FIRST_RETRY_SECONDS
        self._closing = False
        self._leaves_files = False
        self._stopped = False
        self.batcher: Batcher[PendingLog | _File] = Batcher(
            "agent-capture-destination",
            self._send_batch,
            self._on_error,
            quota,
            linger=_LINGER_SECONDS,
            batch_bytes=batch_bytes,
            native=lambda: client.blocks_green_threads,
        )
        # Python 3.12 starts no thread at exit. Then a flush does the sending.
        with suppress(RuntimeError):
            self.batcher.start()

    @property
    def in_outbox(self) -> int:
        """How many of this process's records are in the outbox."""
        return sum(len(file.receipts) for file in list(self._files))

    def put(self, logs: Sequence[PendingLog]) -> None:
        """Queue log records. This, `take_over` and the flushes are called on one thread."""
        if self._write_to_outbox(logs):
            return
        for pending in logs:
            if not self.batcher.put_when_room(pending, pending.held_bytes):
                pending.receipt(Loss("send_backlog"))

    def take_over(self) -> None:
        """Queue what processes that have ended left in the outbox for this destination."""
        if self._outbox is None:
            return
        for path in self._outbox.take_over():
            file = _File(path, sealed=True)
            with suppress(OSError):
                file.size = path.stat().st_size
            self._queue_file(file)

    def begin_flush(self, then_close: bool) -> Wait:
        """Send what is queued now. At the close, what is in the outbox gets one more attempt, and may stay there."""
        self._closing = self._closing or then_close
        if then_close:
            self.batcher.call(self._client.close)
        wait = self.batcher.begin_flush()
        self._retry_now.set()
        if not self.batcher.is_running:
            self.batcher.drain_here()
        return wait

    def stop(self) -> None:
        self._stopped = True
        self._retry_now.set()
        self.batcher.stop()
        if self._outbox is not None:
            self._outbox.close()

    # Into the outbox

    def _write_to_outbox(self, logs: Sequence[PendingLog]) -> bool:
        """Return whether the records are now in the outbox. If not, they have to wait in memory."""
        if self._outbox is None or self._stopped:
            return False
        try:
            if self._open_file is not None and self._append(self._open_file, logs):
                return True
            if sum(file.size for file in list(self._files)) >= outbox.MAX_BYTES:
                self._counters.problem("outbox_full", count=len(logs))
                return False
            self._start_file(self._outbox, logs)
        except (OSError, TypeError, ValueError, OverflowError) as error:
            self._open_file = None
            self._counters.problem("outbox_error", type(error).__name__, len(logs))
            return False
        return True

    def _start_file(self, box: outbox.Outbox, logs: Sequence[PendingLog]) -> None:
        """Write the records to a new outbox file, and queue that."""
        file = _File(box.new_batch())
        try:
            self._append(file, logs)
        except BaseException:
            box.remove(file.path)
            raise
        if self._open_file is not None and not self._open_file.sealed:
            self.batcher.hurry()
        self._open_file = file
        self._queue_file(file)

    def _append(self, file: _File, logs: Sequence[PendingLog]) -> bool:
        """Add records to a file, unless it is sealed or full."""
        is_new = not file.receipts
        too_many = len(file.receipts) + len(logs) > self._client.max_records
        too_large = file.size + sum(pending.log.size for pending in logs) > self.batcher.batch_bytes
        if file.sealed or (not is_new and (too_many or too_large)):
            return False
        lines = b"".join(
            outbox.encode_line(number, pending.log, pending.user_hash, pending.invocation_id)
            for number, pending in enumerate(logs, len(file.receipts))
        )
        with suppress(FileNotFoundError), locked(file.path, timeout=outbox.LOCK_SECONDS, create=is_new) as stream:
            # Whoever seals it reads it under this lock, and so sees all or none of these lines.
            if not file.sealed:
                append_lines(stream, lines)
                file.receipts += [pending.receipt for pending in logs]
                file.size += len(lines)
                return True
        if is_new:
            raise FileNotFoundError
        return False

    def _queue_file(self, file: _File) -> None:
        self._files[file] = None
        self.batcher.put(file, _FILE_BYTES, force=True)

    # Out to the client

    def _send_batch(self, batch: list[PendingLog | _File]) -> None:
        for file in batch:
            if isinstance(file, _File) and self._outbox is not None and not self._leaves_files:
                self._send_file(self._outbox, file)
        self._deliver([pending for pending in batch if isinstance(pending, PendingLog)])

    def _send_file(self, box: outbox.Outbox, file: _File) -> None:
        """Send an outbox file, and delete it. If shutdown comes first, it and all later files stay."""

        def still_in_file(logs: list[PendingLog]) -> list[PendingLog]:
            """Return those that `forget` or retention has not removed meanwhile, and count the others."""
            left = self._logs_in(box, file)
            for pending in logs:
                if pending.line not in left:
                    pending.receipt(Loss("outbox_removed"))
            return [pending for pending in logs if pending.line in left]

        file.sealed = True
        try:
            if not self._deliver(self._read_file(box, file), still_in_file):
                self._leaves_files = True
                return
            del self._files[file]
            box.remove(file.path)
        except OSError as error:
            # The file stays, for the next process.
            self._counters.problem("outbox_error", type(error).__name__)

    def _logs_in(self, box: outbox.Outbox, file: _File) -> dict[int, LogData]:
        """Return a file's records by line.

        If this process wrote it, a failure to read is tried again: it is likely to pass, as a lack of file descriptors
        does.
        """
        while file.receipts and not (self._closing or self._stopped):
            try:
                return box.read(file.path)
            except OSError as error:
                self._counters.problem("outbox_error", type(error).__name__)
                self._retry_now.wait(_FIRST_RETRY_SECONDS)
        return box.read(file.path)

    def _read_file(self, box: outbox.Outbox, file: _File) -> list[PendingLog]:
        """Return a file's records with their receipts, and count those that have been removed from it."""
        logs = self._logs_in(box, file)
        if not file.receipts:
            return [PendingLog(log, self._count_resent, line=line) for line, log in logs.items()]
        for line, receipt in enumerate(file.receipts):
            if line not in logs:
                receipt(Loss("outbox_removed"))
        numbered = enumerate(file.receipts)
        return [PendingLog(logs[line], receipt, line=line) for line, receipt in numbered if line in logs]

    def _deliver(
        self, logs: list[PendingLog], still_in_file: Callable[[list[PendingLog]], list[PendingLog]] | None = None
    ) -> bool:
        """Send until each log record is accepted or refused. Returns False if shutdown came first."""
        count = self._client.max_records
        while logs and not self._stopped:
            part = logs[:count]
            reply = self._export(part)
            if len(part) > 1 and _may_be_too_large(reply, part):
                count = (len(part) + 1) // 2
                if reply.outcome is Outcome.TOO_LARGE:
                    continue
            if reply.outcome is not Outcome.RETRY:
                self._retry_seconds = _FIRST_RETRY_SECONDS
                _hand_out_receipts(reply, part)
                logs = logs[len(part) :]
                continue
            self._counters.problem("send_retry", f"{self._client.__name__}: {reply.reason}")
            if not self._wait_to_retry(reply, may_leave=still_in_file is not None):
                return False
            if still_in_file is not None:
                logs = still_in_file(logs)
        return not logs

    def _export(self, logs: list[PendingLog]) -> Reply:
        try:
            return self._client.export([pending.log for pending in logs])
        except background.ThreadEnded:
            raise
        except BaseException as error:
            return Reply(Outcome.REFUSED, type(error).__name__)

    def _wait_to_retry(self, reply: Reply, may_leave: bool) -> bool:
        """Wait before the next attempt. Returns False if the records are to stay in the outbox instead."""
        if may_leave and self._closing:
            return False
        seconds = self._retry_seconds * _jitter.uniform(0.8, 1.2)
        self._retry_seconds = min(self._retry_seconds * 2, _LONGEST_RETRY_SECONDS)
        if not reply.retry_after:
            self._retry_now.wait(seconds)
            return True
        # A flush does not cut short the time that the receiver has asked for.
        until = time.monotonic() + min(max(reply.retry_after, _FIRST_RETRY_SECONDS), _LONGEST_RETRY_AFTER_SECONDS)
        while self._retry_now.wait(until - time.monotonic()) and not self._stopped:
            if may_leave and self._closing:
                return False
        return True

    def _count_resent(self, loss: Loss | None) -> None:
        if loss is None:
            self._counters.resent()
        else:
            self._counters.problem("resend_failed", loss.reason)

    def _on_error(self, error: BaseException, batch: list[PendingLog | _File]) -> None:
        # Their runs stay pending, and count as lost at shutdown.
        self._counters.problem("internal_error", type(error).__name__)


def _may_be_too_large(reply: Reply, logs: list[PendingLog]) -> bool:
    """Return whether a request was refused for its size, or was large and got no answer."""
    if reply.answered:
        return reply.outcome is Outcome.TOO_LARGE
    return sum(pending.log.size for pending in logs) > _MODEST_REQUEST_BYTES


def _hand_out_receipts(reply: Reply, logs: list[PendingLog]) -> None:
    """Tell each record's receipt what became of it. A partial success says only how many were rejected."""
    if reply.outcome is Outcome.ACCEPTED:
        lost, loss = reply.rejected, Loss("export_rejected", "the receiver turned it down in a partial success")
    else:
        lost, loss = len(logs), Loss("export_failed", reply.reason)
    for pending in logs[:lost]:
        pending.receipt(loss)
    for pending in logs[lost:]:
        pending.receipt(None)
