"""`export`: records as an eval dataset."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from enum import Enum
from itertools import chain
from pathlib import Path
from typing import Annotated

from typer import Option

from agent_capture.cli.options import RecordSource, with_filters
from agent_capture.cli.output import FAILED, CommandError, counted, note, reading
from agent_capture.evals.formats import FORMATS, Format, Json
from agent_capture.evals.writing import write_dataset
from agent_capture.otlp.files import Source
from agent_capture.stores.files import atomic_write
from agent_capture.stores.sources import Entry, Filter, RecordReader

_STANDARD_OUTPUT = (Path("-"), Path("/dev/stdout"))


FormatName = Enum("FormatName", {name: name for name in FORMATS})  # type: ignore[misc]


@with_filters
def export(
    source: RecordSource,
    wanted: Filter,
    format_name: Annotated[
        FormatName,
        Option("--format", "-f", metavar="FORMAT", case_sensitive=False, help=f"One of {', '.join(FORMATS)}."),
    ],
    output: Annotated[
        Path,
        Option(
            "--output", "-o", metavar="FILE", readable=False, help="It is replaced whole or not at all. - is stdout."
        ),
    ] = Path("-"),
    expected: Annotated[
        bool, Option("--expected", help="Take what each completed run did and answered as the expected behaviour.")
    ] = False,
) -> None:
    """Write records as an eval dataset.

    Duplicates, structure-only records and truncated records are left out, and counted.

    Example: `agent-capture export captures --format pydantic-evals -o cases.json`
    """
    export_records(Source([source]), wanted, FORMATS[format_name.value], output, expected)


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
            with nullcontext(sys.stdout.buffer) if to_stdout else atomic_write(output) as file:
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
