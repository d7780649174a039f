"""A folder of pytest cases, which `export` adds to and the viewer saves into. Neither overwrites anyone's work."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from agent_capture.core.record import CaptureRecord
from agent_capture.evals.cases import RECORD_ID, Expected, decode_case, encode_case, file_name, new_case, parse_case
from agent_capture.evals.fictional import fill_placeholders
from agent_capture.evals.writing import Json, Written, open_note
from agent_capture.stores.files import atomic_write

_NOTE_NAME = ".exported"


class CaseConflictError(Exception):
    """Someone else has written or deleted the case since it was read."""


class SavedCase(NamedTuple):
    """A case as it is on disk."""

    path: Path
    expected: Expected
    version: str
    """It changes with any change to the file. Give it to `save_case`."""


def read_case(directory: Path, record_id: str) -> SavedCase | None:
    """Return a record's case, or None if it has none. Raises `CaseError` for a file that is no valid case."""
    path = directory / file_name(record_id)
    data = _read_if_present(path)
    if data is None:
        return None
    return _saved(path, data)


def save_case(directory: Path, record: CaptureRecord, expected: Mapping[str, Any], version: str | None) -> SavedCase:
    """Set these keys of a case's `expected`. The rest of its file stays, and a missing file is made from `record`.

    `version` is that of the `SavedCase` that the person saw, or None if they saw none.

    Raises:
        CaseConflictError: The file is no longer at `version`.
        CaseError: The result would be no valid case.
    """
    path = directory / file_name(record.id)
    with open_note(directory / _NOTE_NAME) as note:
        data = _read_if_present(path)
        if _version_of(data) != version:
            raise CaseConflictError(f"{path.name} was changed by someone else")
        case = fill_placeholders(new_case(record)) if data is None else decode_case(path, data)
        case["expected"] = {**(case.get("expected") or {}), **expected}
        data = encode_case(case)
        saved = _saved(path, data)
        with atomic_write(path) as file:
            file.write(data)
        note.add([record.id])
    return saved


def add_cases(directory: Path, cases: Iterable[tuple[str, Json]], replace: bool) -> Written:
    """Write each case, given with its record's id, unless it was exported before.

    With `replace`, all are written, and then the folder's other exported cases are deleted.
    """
    written = Written()
    with open_note(directory / _NOTE_NAME) as note:
        outdated = set(_exported_files(directory)) if replace else set()
        for record_id, case in cases:
            path = directory / file_name(record_id)
            if replace or written.is_new(record_id, note, is_present=path.exists()):
                with atomic_write(path) as file:
                    file.write(encode_case(case))
                outdated.discard(path)
                written.added.append(record_id)
        for path in outdated:
            path.unlink()
        note.add([*written.added, *written.present], afresh=replace)
    return written


def _exported_files(directory: Path) -> Iterator[Path]:
    return (path for path in directory.glob("*.json") if RECORD_ID.fullmatch(path.stem))


def _read_if_present(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None


def _version_of(data: bytes | None) -> str | None:
    return None if data is None else hashlib.sha256(data).hexdigest()


def _saved(path: Path, data: bytes) -> SavedCase:
    _, expected, _ = parse_case(path, decode_case(path, data))
    return SavedCase(path, expected, hashlib.sha256(data).hexdigest())
