"""Raw turns as files: one folder for each execution."""

import hashlib
import os
import re
from pathlib import Path

import msgspec

from agent_capture import background
from agent_capture.debug.queued import MAX_QUEUE_BYTES, Entry, QueuedSink
from agent_capture.stores.files import append_lines, atomic_write, locked
from agent_capture.stores.layout import make_directory

_PLAIN_NAME = re.compile(r"[0-9A-Za-z][0-9A-Za-z_-]{0,99}")


class FileDebugCapture(QueuedSink):
    """Writes `<directory>/<execution>/turn-N-request.json` and `turn-N-response.json`, for the owner only.

    Each holds the body alone. `index.jsonl` beside them has a line for each turn, with its agent and the rest.
    """

    def __init__(self, directory: str | os.PathLike[str], *, max_queue_bytes: int = MAX_QUEUE_BYTES) -> None:
        if not isinstance(directory, (str, os.PathLike)):
            raise TypeError(f"directory must be a path, not {type(directory).__name__}")
        if not os.fspath(directory):
            raise ValueError("directory must not be empty")
        super().__init__(max_queue_bytes)
        self.directory = Path(directory).expanduser().absolute()
        self.destination = f"files under {self.directory}"

    def _needs_native_thread(self) -> bool:
        return background.computes_natively()

    def _write(self, entries: list[Entry]) -> None:
        [entry] = entries
        folder = self.directory / _folder_name(entry.execution)
        make_directory(folder)
        with atomic_write(folder / f"turn-{entry.turn_index}-{entry.kind}.json") as file:
            file.write(msgspec.json.format(entry.body) + b"\n")
        if entry.kind == "response":
            _add_to_index(folder / "index.jsonl", entry)


def _folder_name(execution: str) -> str:
    return execution if _PLAIN_NAME.fullmatch(execution) else hashlib.sha256(execution.encode()).hexdigest()[:32]


def _add_to_index(path: Path, entry: Entry) -> None:
    line = {
        "turn": entry.turn_index,
        "section": entry.section,
        "source": entry.source,
        "finishReason": entry.finish_reason,
        "reasoningContent": entry.reasoning_content,
    }
    with locked(path) as file:
        append_lines(file, msgspec.json.encode(line) + b"\n")
