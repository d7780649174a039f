"""A store's `feedback/`: one line for each verdict, in a file for each day."""

from __future__ import annotations

import codecs
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from pathlib import Path

import msgspec

from agent_capture.core.feedback import Feedback
from agent_capture.stores import layout
from agent_capture.stores.files import WRITER_TIMEOUT_SECONDS, Tail, append_lines, locked

decode_feedback = msgspec.json.Decoder(Feedback).decode


class FeedbackLog:
    """Appends to the feedback of the store in `store_directory`, and follows what any process appends."""

    def __init__(self, store_directory: Path) -> None:
        self.directory = store_directory / layout.FEEDBACK
        self._tails: dict[date, Tail] = {}

    def append(self, feedback: Feedback) -> None:
        layout.make_directory(self.directory)
        with locked(self._path(layout.today()), timeout=WRITER_TIMEOUT_SECONDS) as file:
            append_lines(file, msgspec.json.encode(feedback) + b"\n")

    def read_new(self, days: list[date] | None = None) -> Iterator[Feedback]:
        """Yield what was appended since the last call, on these days or on any. A rewritten file is read again."""
        if days is None:
            days = [day for day, _ in layout.day_files(self.directory)]
        self._tails = {day: self._tail(day) for day in days}
        for tail in self._tails.values():
            for _, line in tail.new_lines():
                with suppress(ValueError):
                    yield decode_feedback(line.removeprefix(codecs.BOM_UTF8))

    def was_rewritten(self) -> bool:
        """Whether any feedback that was read has been changed or deleted since."""
        return any(tail.was_rewritten() for tail in self._tails.values())

    def _path(self, day: date) -> Path:
        return self.directory / f"{day}.jsonl"

    def _tail(self, day: date) -> Tail:
        tail = self._tails.get(day)
        if tail is None or tail.was_rewritten():
            return Tail(self._path(day))
        return tail
