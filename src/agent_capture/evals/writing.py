"""How cases reach a file: their encoding, and the note of what has been exported."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from io import FileIO
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote, unquote

import msgspec

from agent_capture.stores.files import append_lines, locked

Json = dict[str, Any]

# Legal in JSON, but a terminal acts on them, `splitlines` breaks at them, or YAML refuses them: DEL, C1 and
# bidirectional controls, line separators, U+FEFF, U+FFFE and U+FFFF.
# Looking for each first byte takes 1 µs for 2 KB, against 11 for one pattern of them all.
_AWKWARD = {
    0x7F: rb"\x7f",
    0xC2: rb"\xc2[\x80-\x9f]",
    0xD8: rb"\xd8\x9c",
    0xE2: rb"\xe2(?:\x80[\x8e\x8f\xa8-\xae]|\x81[\xa6-\xa9])",
    0xEF: rb"\xef(?:\xbb\xbf|\xbf[\xbe\xbf])",
}
_NOTE_HEADING = b"# The records that agent-capture has exported here. Delete a line to let its case come back.\n"


def encode(value: Any) -> bytes:
    """JSON on one line, which is safe to print and reads the same as YAML."""
    encoded = msgspec.json.encode(value)
    for first_byte, pattern in _AWKWARD.items():
        if first_byte in encoded:
            encoded = re.sub(pattern, lambda match: b"\\u%04x" % ord(match[0].decode()), encoded)
    return encoded


def write_json_lines(out: IO[bytes], values: Iterable[Any]) -> None:
    out.writelines(encode(value) + b"\n" for value in values)


class ExportNote:
    """The ids of the records that were ever exported to one place, so that a deleted case does not come back."""

    def __init__(self, file: FileIO) -> None:
        self._file = file
        lines = file.readall().decode("utf-8-sig", errors="replace").splitlines()
        self.ids = {unquote(line.strip()) for line in lines if line.strip() and not line.startswith("#")}

    def add(self, ids: Iterable[str], afresh: bool = False) -> None:
        """Note these ids. With `afresh`, forget all others."""
        if afresh or not self.ids:
            self.ids = set()
            self._file.truncate(0)
            append_lines(self._file, _NOTE_HEADING)
        new = [each for each in ids if each not in self.ids]
        self.ids.update(new)
        append_lines(self._file, "".join(f"{quote(each)}\n" for each in new).encode())


@contextmanager
def open_note(path: Path) -> Iterator[ExportNote]:
    """Open a note. It is also the lock on its cases: no other export or viewer writes them until the block ends."""
    with suppress(FileExistsError):
        path.parent.mkdir(parents=True)
    with locked(path) as file:
        try:
            yield ExportNote(file)
        finally:
            if path.stat().st_size == 0:
                path.unlink()


@dataclass
class Written:
    """What an export did with each record, by id."""

    added: list[str] = field(default_factory=list)
    present: list[str] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)
    """Exported before, and since deleted by someone."""

    def is_new(self, record_id: str, note: ExportNote, is_present: bool) -> bool:
        """Whether the record's case is to be added. If not, it is counted under the reason."""
        if is_present:
            self.present.append(record_id)
            return False
        if record_id in note.ids:
            self.deleted.append(record_id)
            return False
        return True
