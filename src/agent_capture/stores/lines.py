"""Read a file's lines from its end."""

import os
from collections.abc import Iterator
from typing import BinaryIO

_BLOCK_BYTES = 64 * 1024


def lines_backwards(file: BinaryIO) -> Iterator[bytes]:
    """Each line without its line feed, last first. Only one block and one line are held at a time."""
    position = file.seek(0, os.SEEK_END)
    unfinished: list[bytes] = []
    while position:
        size = min(position, _BLOCK_BYTES)
        position = file.seek(position - size)
        first, *lines = file.read(size).split(b"\n")
        if lines:
            lines[-1] = b"".join([lines[-1], *reversed(unfinished)])
            unfinished.clear()
            yield from reversed(lines)
        unfinished.append(first)
    yield b"".join(reversed(unfinished))
