"""Write a dataset one case at a time, into a file that appears whole or not at all."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import msgspec

_BUFFER_BYTES = 1 << 20
# Legal in JSON, but a terminal acts on them, `splitlines` breaks at them, or YAML refuses them: DEL, C1 and
# bidirectional controls, line separators, U+FEFF, U+FFFE and U+FFFF. By first byte, which is quick to look for.
_AWKWARD = {
    0x7F: rb"\x7f",
    0xC2: rb"\xc2[\x80-\x9f]",
    0xD8: rb"\xd8\x9c",
    0xE2: rb"\xe2(?:\x80[\x8e\x8f\xa8-\xae]|\x81[\xa6-\xa9])",
    0xEF: rb"\xef(?:\xbb\xbf|\xbf[\xbe\xbf])",
}


def encode(value: Any) -> bytes:
    """JSON on one line, which is safe to print and reads the same as YAML."""
    encoded = msgspec.json.encode(value)
    for first_byte, pattern in _AWKWARD.items():
        if first_byte in encoded:
            encoded = re.sub(pattern, lambda match: b"\\u%04x" % ord(match[0].decode()), encoded)
    return encoded


def write_dataset(out: IO[bytes], document: Any, cases: Iterable[Any]) -> None:
    """Each case stands on a line of its own, so that a dataset diffs well."""
    if document is None:
        out.writelines(encode(case) + b"\n" for case in cases)
        return
    before, _, after = encode(document).rpartition(b"[]")
    out.write(before + b"[")
    out.writelines((b",\n" if number else b"\n") + encode(case) for number, case in enumerate(cases))
    out.write(b"\n]" + after + b"\n")


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` if the block ends well. A new one is for its owner only."""
    if path.exists() and not path.is_file():
        # A pipe or a device cannot be replaced.
        with path.open("wb") as file:
            yield file
        return
    target = os.path.realpath(path)
    try:
        with suppress(FileExistsError):
            os.makedirs(os.path.dirname(target))
        descriptor, draft = tempfile.mkstemp(prefix=".export-", suffix=".tmp", dir=os.path.dirname(target))
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    try:
        with open(descriptor, "wb", _BUFFER_BYTES) as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        with suppress(FileNotFoundError):
            shutil.copymode(target, draft)
        os.replace(draft, target)
    finally:
        Path(draft).unlink(missing_ok=True)
