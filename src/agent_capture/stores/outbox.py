"""A store's `outbox/`: log records that were queued for a destination, until it has answered for them.

    outbox/<destination>/<owner>.<number>.jsonl    one batch, with a line for each record
    outbox/<destination>/<owner>.lock              held by the one process that sends this owner's batches

`<destination>` is a hash of the address and credentials. The lock ends with its process, and another then takes over.
A batch is read, extended and deleted only under its own lock, since `forget` may take lines out of it at any time.
"""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import msgspec

from agent_capture import lifecycle
from agent_capture.background import Lock
from agent_capture.otlp.encoding import LogData, PlainResource
from agent_capture.stores.files import locked
from agent_capture.stores.layout import OUTBOX

MAX_BYTES = 256 * 1024 * 1024
"""What one process keeps for one destination."""

LOCK_SECONDS = 5.0
_DAY_SECONDS = 86_400


class _Line(msgspec.Struct, rename="camel", omit_defaults=True):
    """A log record as its processors left it. The user and the run stand beside it, for `forget`."""

    number: int
    log: LogData
    user_hash: str | None = None
    invocation_id: str | None = None


class _StoredLog(LogData):
    """A `LogData` whose resource has a type that msgspec can decode."""

    resource: PlainResource


class _StoredLine(msgspec.Struct):
    """What is read back of a `_Line`."""

    number: int
    log: _StoredLog


_decode_line = msgspec.json.Decoder(_StoredLine).decode


def encode_line(number: int, log: LogData, user_hash: str | None, invocation_id: str | None) -> bytes:
    """One line of a batch. `number` lets its owner tell which lines are left."""
    resource = PlainResource(dict(log.resource.attributes), getattr(log.resource, "schema_url", ""))
    plain = msgspec.structs.replace(log, resource=resource)
    return msgspec.json.encode(_Line(number, plain, user_hash, invocation_id)) + b"\n"


def _batches_in(folder: Path, pattern: str = "*.jsonl") -> list[Path]:
    try:
        return sorted(folder.glob(pattern))
    except OSError:  # Its last batch was just sent.
        return []


def has_batches(store: Path) -> bool:
    """Whether records wait in this store, for any destination."""
    return bool(_batches_in(store / OUTBOX, "*/*.jsonl"))


def has_batches_for_others(store: Path, identities: Iterable[str]) -> bool:
    """Whether records wait in this store for a destination that is none of these."""
    own = {_folder_of(store, identity) for identity in identities}
    return any(batch.parent not in own for batch in _batches_in(store / OUTBOX, "*/*.jsonl"))


def _folder_of(store: Path, identity: str) -> Path:
    return store / OUTBOX / hashlib.sha256(identity.encode(errors="replace")).hexdigest()[:16]


def delete_expired(store: Path, retention_days: int) -> int:
    """Delete the batches that are past the store's retention, and return how many records they held."""
    deleted = 0
    for path in _batches_in(store / OUTBOX, "*/*.jsonl"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > retention_days * _DAY_SECONDS:
                with locked(path, timeout=0, create=False) as file:
                    deleted += file.readall().count(b"\n")
                    path.unlink()
    return deleted


class _Claim:
    """The right to send one owner's batches. Raises `TimeoutError` if another process has it."""

    def __init__(self, folder: Path, owner: str, timeout: float) -> None:
        self.owner = owner
        self.batches: set[Path] = set()
        self._path = folder / f"{owner}.lock"
        self._lock = ExitStack()
        self._file = self._lock.enter_context(locked(self._path, timeout=timeout))
        lifecycle.on_fork(self._leave_to_parent)

    def release(self) -> None:
        """Give up the claim, and remove the outbox's folders if that leaves them empty."""
        with self._lock, suppress(OSError):
            self._path.unlink()
            self._path.parent.rmdir()
            self._path.parent.parent.rmdir()

    def _leave_to_parent(self) -> None:
        """Close a forked child's copy of the lock, so that it can neither keep the lock alive nor release it."""
        self._file.close()
        with suppress(ValueError):
            self._lock.close()


class Outbox:
    """The batches of one destination that this process is to send. One thread adds batches, and one removes them."""

    def __init__(self, store: Path, identity: str) -> None:
        self._folder = _folder_of(store, identity)
        self._lock = Lock()
        self._claims: dict[str, _Claim] = {}
        self._own_name = ""
        self._made = 0

    def new_batch(self) -> Path:
        """Name a batch that no other process will send while this one lives."""
        self._made += 1
        with self._lock:
            claim = self._claims.get(self._own_name)
            if claim is not None:
                return self._add_to(claim)
        claim = self._claim_new_name()
        with self._lock:
            self._own_name = claim.owner
            self._claims[claim.owner] = claim
            return self._add_to(claim)

    def take_over(self) -> list[Path]:
        """Claim the batches of processes that have ended, oldest first."""
        taken: list[Path] = []
        owners = {_owner_of(path) for path in _batches_in(self._folder, "[0-9a-f]*.*")}
        for owner in sorted(owners.difference(self._claims)):
            try:
                claim = _Claim(self._folder, owner, timeout=0)
            except OSError:
                continue
            batches = _batches_in(self._folder, f"{owner}.*.jsonl")
            if not batches:
                claim.release()
                continue
            claim.batches.update(batches)
            self._claims[owner] = claim
            taken += batches
        return taken

    def read(self, batch: Path) -> dict[int, LogData]:
        """The log records that are still in a batch, by their numbers."""
        try:
            with locked(batch, timeout=LOCK_SECONDS, create=False) as file:
                lines = file.readall().splitlines()
        except FileNotFoundError:
            return {}
        return dict(_decoded(lines))

    def remove(self, batch: Path) -> None:
        """Delete a batch that is dealt with."""
        try:
            with suppress(FileNotFoundError), locked(batch, timeout=LOCK_SECONDS, create=False):
                batch.unlink()
        finally:
            self._drop_from_claim(batch)

    def close(self) -> None:
        """Leave the remaining batches to another process."""
        with self._lock:
            claims, self._claims = self._claims, {}
        for claim in claims.values():
            claim.release()

    def _add_to(self, claim: _Claim) -> Path:
        batch = self._folder / f"{claim.owner}.{self._made:08}.jsonl"
        claim.batches.add(batch)
        return batch

    def _claim_new_name(self) -> _Claim:
        owner = f"{time.time_ns():016x}{os.urandom(4).hex()}"
        for _ in range(3):
            # Another process removes the folders whenever it finds them empty.
            with suppress(FileNotFoundError, FileExistsError):
                return self._make_folders_and_claim(owner)
        return self._make_folders_and_claim(owner)

    def _make_folders_and_claim(self, owner: str) -> _Claim:
        for folder in (self._folder.parent.parent, self._folder.parent, self._folder):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return _Claim(self._folder, owner, LOCK_SECONDS)

    def _drop_from_claim(self, batch: Path) -> None:
        """Take a batch out of its claim, and release the claim if that was its last."""
        with self._lock:
            claim = self._claims.get(_owner_of(batch))
            if claim is None:
                return
            claim.batches.discard(batch)
            if claim.batches:
                return
            del self._claims[claim.owner]
        claim.release()


def _owner_of(path: Path) -> str:
    return path.name.partition(".")[0]


def _decoded(lines: Iterable[bytes]) -> Iterator[tuple[int, LogData]]:
    """Yield the number and the log record of each line, but for one that a killed process left torn."""
    resource = None
    for text in lines:
        try:
            line = _decode_line(text)
        except ValueError:
            continue
        # Neighbours share the object, so that it is sent once for them all.
        if line.log.resource != resource:
            resource = line.log.resource
        line.log.resource = resource
        line.log.attributes = _with_tuples(line.log.attributes)
        yield line.number, line.log


def _with_tuples(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Turn lists back into the tuples that attributes held before they were written as JSON."""
    return {key: tuple(value) if isinstance(value, list) else value for key, value in attributes.items()}
