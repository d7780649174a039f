"""Delete one user's runs from every part of a store, while writers go on appending to it."""

from __future__ import annotations

import codecs
import gzip
import os
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, suppress
from datetime import datetime, timezone
from functools import partial
from io import BufferedIOBase
from pathlib import Path
from typing import IO, cast

import msgspec

from agent_capture.core.feedback import FEEDBACK_EVENT_NAME, trace_of
from agent_capture.core.json_values import load_json
from agent_capture.core.record import RECORD_EVENT_NAME
from agent_capture.stores import layout
from agent_capture.stores.feedback import FeedbackLog, decode_feedback
from agent_capture.stores.files import DRAFT_PATTERN, atomic_write, locked

_NULL = msgspec.Raw(b"null")
_STALE_DRAFT_SECONDS = 60

_Edit = Callable[[bytes], tuple[bytes, str]]
"""Returns what to write in place of a line, and the name under which to count that change: "" for no change."""


class _Log(msgspec.Struct):
    """The log record in an outbox line."""

    event_name: str = ""
    body: msgspec.Raw = _NULL


class _Line(msgspec.Struct, rename="camel"):
    """What matters here of a record or an outbox line. A held run has it one level down."""

    user_hash: str | None = None
    invocation_id: str | None = None
    record: _Line | None = None
    log: _Log | None = None


_decode_line = msgspec.json.Decoder(_Line).decode


def forget_user(directory: Path, user_hash: str) -> Counter[str]:
    """Delete a user's records, held runs, unsent records and feedback. Return how many of each went.

    Two things go that may be someone else's, as nothing says whose they are: lines that a crash left torn, and the
    comments on runs that the store does not have.
    """
    lock = directory / ".forget.lock"
    with locked(lock):
        try:
            return _Forgetting(directory, user_hash).run()
        finally:
            lock.unlink()


def files_with_hash(directory: Path, user_hash: str) -> list[Path]:
    """The files anywhere under `directory` that have the hash, such as copies that someone made."""
    wanted = user_hash.encode()
    found = []
    for path in sorted(filter(Path.is_file, directory.rglob("*"))):
        with suppress(FileNotFoundError), _opened(path) as lines:
            if any(wanted in line for line in lines):
                found.append(path)
    return found


class _Forgetting:
    """One pass over a store."""

    def __init__(self, directory: Path, user_hash: str) -> None:
        self._directory = directory
        self._user_hash = user_hash
        self._users_ids: set[str] = set()
        """The run ids and trace ids of the user's runs."""
        self._others_ids: set[str] = set()
        """The same for other users' runs that may have feedback."""
        self._traces_with_feedback: set[str] = set()

    def run(self) -> Counter[str]:
        """Edit every file of the store, and return the counts of what was removed."""
        started = datetime.now(timezone.utc)
        self._traces_with_feedback = {each.trace_id for each in FeedbackLog(self._directory).read_new()}
        removed: Counter[str] = Counter()
        # In the order in which a run moves through them, so that none that is on its way is missed.
        for path in self._files_in(layout.HELD):
            removed += _edit_file(path, partial(self._edit_run, "held run"))
        for path in filter(layout.day_of, sorted(self._directory.iterdir())):
            removed += _edit_file(path, partial(self._edit_run, "record"))
        for path in self._files_in(layout.OUTBOX):
            removed += _edit_file(path, partial(self._edit_run, "unsent record"))
        # Feedback names a run and no user, so it comes last, when the user's runs are known.
        for path in self._files_in(layout.FEEDBACK):
            removed += _edit_file(path, partial(self._edit_feedback, started))
        for path in self._files_in(layout.OUTBOX):
            removed += _edit_file(path, self._edit_unsent_comment)
        self._delete_drafts()
        return removed

    def _delete_drafts(self) -> None:
        """Delete the copies that killed rewrites have left.

        In a subdirectory another process may be rewriting a file now, so a recent draft there stays.
        """
        for draft in self._directory.rglob(DRAFT_PATTERN):
            with suppress(FileNotFoundError):
                if draft.parent == self._directory or time.time() - draft.stat().st_mtime > _STALE_DRAFT_SECONDS:
                    draft.unlink()

    def _files_in(self, part: str) -> list[Path]:
        return sorted((self._directory / part).rglob("*.jsonl"))

    def _edit_run(self, noun: str, line: bytes) -> tuple[bytes, str]:
        """Remove a line if it is one of the user's runs, and note whose run it is for the edits of feedback."""
        try:
            run = _read_run(line)
        except ValueError:
            return _without_torn(line)
        if run.log is not None and run.log.event_name != RECORD_EVENT_NAME:
            return line, ""
        run_id = run.invocation_id or ""
        trace_id = trace_of(run_id)
        if run.user_hash == self._user_hash:
            self._users_ids.update((run_id, trace_id))
            return b"", noun
        if trace_id in self._traces_with_feedback:
            self._others_ids.update((run_id, trace_id))
        return line, ""

    def _edit_unsent_comment(self, line: bytes) -> tuple[bytes, str]:
        """Remove a comment from the outbox, unless its run is known to be another user's.

        A comment waits there as a log record of its own, which names its run and not its user.
        """
        with suppress(ValueError):
            unsent = _read_run(line)
            has_comment = unsent.log and unsent.log.event_name == FEEDBACK_EVENT_NAME and unsent.log.body != _NULL
            is_only_others = unsent.invocation_id in self._others_ids and unsent.invocation_id not in self._users_ids
            if has_comment and not is_only_others:
                return b"", "unsent comment"
        return line, ""

    def _edit_feedback(self, started: datetime, line: bytes) -> tuple[bytes, str]:
        """Remove feedback on the user's runs. Where it may or may not be the user's, remove only its comment."""
        try:
            feedback = decode_feedback(line)
        except ValueError:
            return _without_torn(line)
        is_for_one_run = not feedback.any_span and feedback.run_id != feedback.trace_id
        named = feedback.run_id if is_for_one_run else feedback.trace_id
        is_users = named in self._users_ids
        is_others = named in self._others_ids
        if is_users and not is_others:
            return b"", "verdict"
        if feedback.comment and (is_users or (not is_others and feedback.time < started)):
            without_comment = msgspec.structs.replace(feedback, comment=None)
            return msgspec.json.encode(without_comment) + b"\n", "unattributed comment"
        return line, ""


def _read_run(line: bytes) -> _Line:
    """Decode a record, a held run or an outbox line, even if it is not strict JSON. Raises `ValueError`."""
    try:
        run = _decode_line(line)
    except (ValueError, RecursionError):
        run = _decode_line(msgspec.json.encode(load_json(line.removeprefix(codecs.BOM_UTF8))))
    return run.record or run


def _without_torn(line: bytes) -> tuple[bytes, str]:
    """Remove an unreadable line if it is what is left of one write. Anything else was put there by hand, and stays."""
    with suppress(ValueError):
        load_json(line)
        return line, ""
    starts_like_a_write = line.startswith((b'{"', b"\0"))
    if starts_like_a_write and line.count(b'"capturedAt"') <= 1:
        return b"", "torn line"
    return line, ""


def _edit_file(path: Path, edit: _Edit) -> Counter[str]:
    """Replace a file with its edited lines, if that changes any. Return the counts of the changes."""
    with suppress(FileNotFoundError):
        with _opened(path) as lines:
            if not any(edit(line)[1] for line in lines):
                return Counter()
        while True:
            with suppress(_ReplacedError):
                return _rewrite(path, edit)
    return Counter()


class _ReplacedError(Exception):
    """Another process replaced the file while it was being copied."""


def _rewrite(path: Path, edit: _Edit) -> Counter[str]:
    """Replace a file with its edited lines, and return the counts of the changes.

    The file is locked only to copy what was appended meanwhile, so that writers hardly wait.
    """
    changes: Counter[str] = Counter()
    with ExitStack() as lock, _opened(path) as old, atomic_write(path) as draft, ExitStack() as packing:
        new = draft
        if path.suffix == ".gz":
            new = cast("IO[bytes]", packing.enter_context(gzip.open(draft, "wb")))

        def copy(line: bytes) -> None:
            edited, change = edit(line)
            new.write(edited)
            if change:
                changes[change] += 1

        copied = 0
        for line in old:
            if not line.endswith(b"\n"):
                break
            copy(line)
            copied += len(line)
        draft.flush()
        os.fsync(draft.fileno())
        current = lock.enter_context(locked(path, create=False))
        if not os.path.sameopenfile(current.fileno(), old.fileno()):
            raise _ReplacedError
        old.seek(copied)
        for line in old:
            copy(line)
    return changes


def _opened(path: Path) -> BufferedIOBase:
    if path.suffix == ".gz":
        return gzip.open(path)
    return path.open("rb")
