"""`export`: records as an eval dataset."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import chain
from pathlib import Path

from agent_capture.cli.output import FAILED, CommandError, counted, note, reading
from agent_capture.evals.formats import Format, Json
from agent_capture.evals.writing import replacing, write_dataset
from agent_capture.otlp.files import Source
from agent_capture.stores.sources import Entry, Filter, RecordReader

_STANDARD_OUTPUT = (Path("-"), Path("/dev/stdout"))


def export_records(source: Source, wanted: Filter, layout: Format, output: Path, expected: bool) -> None:
    to_stdout = output in _STANDARD_OUTPUT
    if not to_stdout and output.exists() and any(file.exists() and file.samefile(output) for file in source.files):
        raise CommandError(f"{output} is part of the source, and would be overwritten: choose another file")
    reader = RecordReader(source, wanted)
    left_out: Counter[str] = Counter()
    by_answer: Counter[bool] = Counter()

    def cases() -> Iterator[Json]:
        for entry in reader.unique(_usable(reader.entries(), left_out)):
            # Any other run's output is no answer: it is empty, partial or an error message.
            answered = expected and entry.status == "completed" and bool(entry.output_text)
            by_answer[answered] += 1
            yield layout.case(entry, answered)

    with reading(source, quiet=to_stdout and sys.stdout.isatty()):
        remaining = cases()
        if first := next(remaining, None):
            with nullcontext(sys.stdout.buffer) if to_stdout else replacing(output) as file:
                write_dataset(file, layout.document(output), chain([first], remaining))
    left_out["duplicate of an exported record"] = reader.duplicates
    for reason, number in (+left_out).items():
        note(f"Skipped {counted(number, 'record')}: {reason}.")
    if not first:
        raise CommandError("there is no record to export, so nothing was written", FAILED)
    note(f"Wrote {counted(by_answer.total(), 'case')} to {'standard output' if to_stdout else output}.")
    if expected and by_answer[False]:
        note(f"No expected answer in {counted(by_answer[False], 'case')}, as the run did not complete with one.")


def _usable(entries: Iterable[Entry], left_out: Counter[str]) -> Iterator[Entry]:
    for entry in entries:
        if entry.content != "redacted":
            left_out["content omitted (capture with a redactor to keep it)"] += 1
        elif entry.truncated is True:
            left_out["truncated (a limit cut the content)"] += 1
        elif not entry.input_text or entry.input_text.isspace():
            left_out["no input text"] += 1
        else:
            yield entry
