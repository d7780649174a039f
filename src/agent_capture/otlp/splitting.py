"""Finds JSON objects that are not one to a line: pretty-printed, in an array, or side by side."""

import re
from collections.abc import Callable, Iterator

MAX_OBJECT_BYTES = 256 << 20

# A string's closing quote is optional, so that a torn one is scanned once.
_TOKEN = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"?|(?P<open>{)|(?P<close>})')
_NO_SEPARATOR = re.compile(rb"[^\[\], \t\r\n]")


class Splitter:
    """Matches braces, line by line. A torn object ends where the next one starts, and so costs only itself."""

    def __init__(self, skip: Callable[[int, str], None]) -> None:
        self.depth = 0
        self._skip = skip
        self._text = bytearray()
        self._first_line = self._indent = 0

    def feed(self, number: int, line: bytes) -> Iterator[tuple[int, bytes]]:
        """Yield the objects that end on this line, each with the number of its first line."""
        indent = len(line) - len(line.lstrip())
        if indent <= self._indent and line.startswith(b"{", indent):
            # A new object starts here, so one that is still open was cut short.
            self.finish()
        elif len(self._text) > MAX_OBJECT_BYTES:
            self._give_up(f"the JSON object is longer than {MAX_OBJECT_BYTES >> 20} MiB")
        if self.depth and b"{" not in line and b"}" not in line:
            # Most lines of pretty-printed JSON are like this, and not scanning them saves a seventh of the time.
            self._text += line
            return

        position = 0
        while position < len(line):
            if not self.depth:
                position = _skip_separators(line, position)
                if not line.startswith(b"{", position):
                    break
                self._first_line, self._indent = number, indent
            position = self._take(line, position)
            if self._text and not self.depth:
                text = bytes(self._text)
                self._text.clear()
                yield self._first_line, text
        if position < len(line):
            self._skip(number, "not a JSON object")

    def finish(self) -> None:
        """Report the object that is still open, if there is one."""
        if self.depth:
            self._give_up("the JSON object is cut short")

    def _take(self, line: bytes, start: int) -> int:
        """Add to the open object, up to its closing brace or the end of the line. Returns where that is."""
        end = len(line)
        for token in _TOKEN.finditer(line, start):
            if token.lastgroup == "open":
                self.depth += 1
            elif token.lastgroup == "close":
                self.depth -= 1
            elif line.endswith(b"\n", 0, token.end()):
                # The line ends inside a string.
                self.finish()
                return end
            if not self.depth:
                end = token.end()
                break
        self._text += line[start:end]
        return end

    def _give_up(self, cause: str) -> None:
        self._skip(self._first_line, cause)
        self.depth = 0
        self._text.clear()


def _skip_separators(line: bytes, start: int) -> int:
    """Return the first position from `start` on that has no space, comma or bracket of an array of objects."""
    found = _NO_SEPARATOR.search(line, start)
    return found.start() if found else len(line)
