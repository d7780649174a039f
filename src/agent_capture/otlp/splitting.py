"""Finds JSON objects that are not one to a line: pretty-printed, in an array, or side by side."""

import re
from collections.abc import Callable, Iterator

MAX_OBJECT_BYTES = 256 << 20

# A string's closing quote is optional, so that a torn one is scanned once.
_TOKEN = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"?|[{}]')
_BETWEEN_OBJECTS = b"[], \t\r\n"
_CUT_SHORT = "the JSON object is cut short"


class Splitter:
    """Matches braces, line by line. A torn object ends where the next one starts, and so costs only itself."""

    def __init__(self, skip: Callable[[int, str], None]) -> None:
        self.depth = 0
        self._skip = skip
        self._text = bytearray()
        self._first_line = self._indent = 0

    def feed(self, number: int, line: bytes) -> Iterator[tuple[int, bytes]]:
        """The objects that end on this line, each with the number of its first line."""
        indent = len(line) - len(line.lstrip())
        if self.depth:
            if indent <= self._indent and line.startswith(b"{", indent):
                self.finish()
            elif len(self._text) > MAX_OBJECT_BYTES:
                self._give_up(f"the JSON object is longer than {MAX_OBJECT_BYTES >> 20} MiB")
            elif b"{" not in line and b"}" not in line:
                self._text += line
                return
        start = 0
        for token in _TOKEN.finditer(line):
            mark = line[token.start()]
            if not self.depth:
                if mark != ord("{") or line[start : token.start()].strip(_BETWEEN_OBJECTS):
                    break
                start, self._first_line, self._indent = token.start(), number, indent
            if mark == ord("{"):
                self.depth += 1
            elif mark == ord("}"):
                self.depth -= 1
                if not self.depth:
                    text = bytes(self._text) + line[start : token.end()]
                    start = token.end()
                    self._text.clear()
                    yield self._first_line, text
            elif line[token.end() - 1] == ord("\n"):
                self.finish()
                return
        if self.depth:
            self._text += line[start:]
        elif line[start:].strip(_BETWEEN_OBJECTS):
            self._skip(number, "not a JSON object")

    def finish(self) -> None:
        if self.depth:
            self._give_up(_CUT_SHORT)

    def _give_up(self, cause: str) -> None:
        self._skip(self._first_line, cause)
        self.depth = 0
        self._text.clear()
