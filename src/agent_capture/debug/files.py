"""Raw turns as files: one folder for each execution."""

import contextlib
import hashlib
import os
import re
import tempfile
from pathlib import Path

import msgspec

from agent_capture.debug.queued import MAX_QUEUE_BYTES, Entry, QueuedSink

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

    def _write(self, entry: Entry) -> None:
        folder = self.directory / _folder_name(entry.execution)
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
        _write_whole(folder / f"turn-{entry.turn_index}-{entry.kind}.json", msgspec.json.format(entry.body) + b"\n")
        if entry.kind == "response":
            _add_to_index(folder / "index.jsonl", entry)


def _folder_name(execution: str) -> str:
    return execution if _PLAIN_NAME.fullmatch(execution) else hashlib.sha256(execution.encode()).hexdigest()[:32]


def _write_whole(path: Path, data: bytes) -> None:
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=".", suffix=".tmp")
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
        os.replace(temporary, path)
    except OSError:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        raise


def _add_to_index(path: Path, entry: Entry) -> None:
    line = {
        "turn": entry.turn_index,
        "section": entry.section,
        "source": entry.source,
        "finishReason": entry.finish_reason,
        "reasoningContent": entry.reasoning_content,
    }
    with open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(msgspec.json.encode(line) + b"\n")
