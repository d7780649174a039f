"""`export`: records as pytest cases, or as the dataset of an eval tool."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum
from itertools import chain
from pathlib import Path
from typing import Annotated

from typer import Option

from agent_capture.cli.options import RecordSource, with_filters
from agent_capture.cli.output import FAILED, CommandError, counted, note, reading
from agent_capture.core.event import UNSUCCESSFUL
from agent_capture.evals import case_folder, datasets
from agent_capture.evals.cases import new_case, why_unfit
from agent_capture.evals.fictional import fill_placeholders
from agent_capture.evals.formats import FORMATS
from agent_capture.evals.writing import Json, Written
from agent_capture.otlp.files import Source
from agent_capture.stores.entries import Entry
from agent_capture.stores.sources import Filter, RecordReader

_PYTEST = "pytest"
_STANDARD_OUTPUT = (Path("-"), Path("/dev/stdout"))

FormatName = Enum("FormatName", {name: name for name in (_PYTEST, *FORMATS)})  # type: ignore[misc]


@with_filters
def export(
    source: RecordSource,
    wanted: Filter,
    format_name: Annotated[
        FormatName,
        Option("--format", "-f", metavar="FORMAT", case_sensitive=False, help=f"{_PYTEST}, {', '.join(FORMATS)}."),
    ],
    output: Annotated[
        Path,
        Option("--output", "-o", metavar="PATH", readable=False, help="A file, or for pytest a folder. - is stdout."),
    ] = Path("-"),
    expected: Annotated[
        bool, Option("--expected", help="Take what each faultless run did and answered as the expected behaviour.")
    ] = False,
    per_issue: Annotated[
        int | None, Option("--per-issue", min=1, metavar="N", help="Only the first N runs of each issue.")
    ] = None,
    follow_ups: Annotated[
        bool, Option("--follow-ups", help="Also follow-up messages whose history was not captured.")
    ] = False,
    keep_placeholders: Annotated[
        bool, Option("--keep-placeholders", help="Do not turn placeholders into fictional values.")
    ] = False,
    replace: Annotated[
        bool, Option("--replace", help="Start afresh: the cases that are there go, with their edits.")
    ] = False,
) -> None:
    """Write records as pytest cases, or as an eval dataset.

    New cases are added, and those that are there stay as they are. A case that someone deleted does not come back.
    Records that cannot be run again are left out, and counted.

    Example: `agent-capture export captures --format pytest -o tests/cases --per-issue 3`
    """
    records = Source([source])
    name = format_name.value
    _check_output(records, output, name)
    make_case = _pytest_case if name == _PYTEST else FORMATS[name].case
    selection = _Selection(RecordReader(records, wanted), follow_ups, per_issue, set(wanted.ids))
    maker = _CaseMaker(make_case, expected, keep_placeholders)

    written = None
    writes_to_terminal = output in _STANDARD_OUTPUT and sys.stdout.isatty()
    with reading(records, quiet=writes_to_terminal):
        cases = map(maker.case_of, selection.entries())
        first = next(cases, None)
        if first is not None:
            written = _write(chain([first], cases), output, name, replace)
    selection.report()
    if written is None:
        raise CommandError("there is no record to export, so nothing was written", FAILED)
    _report_written(written, output)
    maker.report(written.added, name)


@dataclass
class _Selection:
    """Picks the records that become cases, and counts the others by reason."""

    reader: RecordReader
    follow_ups: bool
    per_issue: int | None
    unmatched_ids: set[str]
    left_out: Counter[str] = field(default_factory=Counter)

    def entries(self) -> Iterator[Entry]:
        """Yield each usable record once, up to `per_issue` for an issue."""
        taken: Counter[str] = Counter()
        for entry in self.reader.unique(self._usable_entries()):
            if self.per_issue is None:
                yield entry
            elif entry.issue_id is None:
                self.left_out["in no issue"] += 1
            elif taken[entry.issue_id] == self.per_issue:
                self.left_out[f"more than {self.per_issue} for one issue"] += 1
            else:
                taken[entry.issue_id] += 1
                yield entry

    def report(self) -> None:
        """Tell the user which records were left out, and which ids matched none."""
        self.left_out["duplicate of an exported record"] = self.reader.duplicates
        for reason, number in self.left_out.items():
            if number:
                note(f"Skipped {counted(number, 'record')}: {reason}.")
        for identifier in sorted(self.unmatched_ids):
            note(f"warning: no record that passes the filters has the id {identifier}")

    def _usable_entries(self) -> Iterator[Entry]:
        """Yield the records that can be run again, and strike off each id that a record matches."""
        for entry in self.reader.entries():
            for identifier in list(self.unmatched_ids):
                if entry.id.startswith(identifier) or entry.invocation_id.startswith(identifier):
                    self.unmatched_ids.remove(identifier)
            reason = why_unfit(entry, self.follow_ups)
            if reason is None:
                yield entry
            else:
                self.left_out[reason] += 1


@dataclass
class _CaseMaker:
    """Turns records into cases, and notes by id what a user must be told about them."""

    make_case: Callable[[Entry, bool], Json]
    takes_expected: bool
    keep_placeholders: bool
    with_expected: set[str] = field(default_factory=set)
    too_old: set[str] = field(default_factory=set)
    with_history: set[str] = field(default_factory=set)
    with_visible_fault: set[str] = field(default_factory=set)

    def case_of(self, entry: Entry) -> tuple[str, Json]:
        """Return a record's id and its case."""
        has_expected = self.takes_expected and _is_good_example(entry)
        if has_expected:
            self.with_expected.add(entry.id)
            if entry.signals is None:
                self.too_old.add(entry.id)
        if entry.conversation is not None and entry.conversation.history:
            self.with_history.add(entry.id)
        if entry.status in UNSUCCESSFUL or entry.signals:
            self.with_visible_fault.add(entry.id)
        case = self.make_case(entry, has_expected)
        if not self.keep_placeholders:
            case = fill_placeholders(case)
        return entry.id, case

    def report(self, added_ids: list[str], format_name: str) -> None:
        """Tell the user what needs attention in the cases that were added."""
        added = set(added_ids)
        open_ended = added - self.with_expected
        if self.takes_expected and open_ended:
            note(
                f"No expected answer in {counted(len(open_ended), 'case')}: the run did not complete with one, "
                "or has a signal or bad feedback."
            )
        too_old = added & self.too_old
        if too_old:
            note(
                f"warning: {counted(len(too_old), 'record')} may have a cut, refused or looping run as "
                "the expected one: records of release 0.1 are too old to have signals. Read them."
            )
        if format_name == _PYTEST:
            unchecked = open_ended - self.with_visible_fault
            if unchecked:
                note(f'Fill in "expected" in {counted(len(unchecked), "case")}, whose run has no error or signal.')
        elif open_ended and FORMATS[format_name].warning:
            note(f"warning: {counted(len(open_ended), 'case')} with {FORMATS[format_name].warning}.")
        with_history = added & self.with_history
        if format_name == "pydantic-evals" and with_history:
            number = counted(len(with_history), "case")
            note(f"The inputs of {number} with history are an object: user_prompt and message_history.")


def _is_good_example(entry: Entry) -> bool:
    """Return whether a run completed with an answer, and has no signal or bad feedback."""
    # The output of a run that did not complete is no answer: it is empty, partial or an error message.
    has_answer = entry.status == "completed" and bool(entry.output_text.strip())
    return has_answer and not entry.known_signals and not entry.is_disliked


def _pytest_case(entry: Entry, with_expected: bool) -> Json:
    return new_case(entry.record(), with_expected)


def _check_output(source: Source, output: Path, format_name: str) -> None:
    """Raise `CommandError` if `output` does not suit the format, or is part of the source."""
    if output in _STANDARD_OUTPUT:
        if format_name == _PYTEST:
            raise CommandError("pytest cases are a file each: name their folder with -o")
        return
    if not output.exists():
        return
    if format_name == _PYTEST and not output.is_dir():
        raise CommandError(f"{output} is a file, and pytest cases need a folder")
    if any(file.exists() and file.samefile(output) for file in source.files):
        raise CommandError(f"{output} is part of the source, and would be overwritten: choose another file")


def _write(cases: Iterable[tuple[str, Json]], output: Path, format_name: str, replace: bool) -> Written:
    if format_name == _PYTEST:
        return case_folder.add_cases(output, cases, replace)
    if output in _STANDARD_OUTPUT:
        return datasets.write_new(sys.stdout.buffer, FORMATS[format_name], Path("-"), cases)
    try:
        return datasets.add_to_file(output, FORMATS[format_name], cases, replace)
    except datasets.DatasetError as error:
        raise CommandError(str(error)) from None


def _report_written(written: Written, output: Path) -> None:
    if written.present:
        note(f"Left {counted(len(written.present), 'case')} as found: already there.")
    if written.deleted:
        note(f"Skipped {counted(len(written.deleted), 'record')}: exported before, and since deleted or changed.")
    place = "standard output" if output in _STANDARD_OUTPUT else output
    note(f"Wrote {counted(len(written.added), 'case')} to {place}.")
