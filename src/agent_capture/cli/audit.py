"""`audit`: shows telemetry to the guard itself, and reports what it would change."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from typer import Option

from agent_capture.cli.options import AsJson, TelemetryFiles
from agent_capture.cli.output import FAILED, CommandError, counted, note, print_json_lines, print_table
from agent_capture.cli.replay import sorted_traces
from agent_capture.cli.settings import command_settings, settings_of, with_settings
from agent_capture.otlp.files import Source
from agent_capture.settings import PREFIX

_COLUMNS = ("scope", "place", "key", "count")


@with_settings
def audit(
    files: TelemetryFiles,
    flags: dict[str, object],
    text: Annotated[
        list[str] | None,
        Option(metavar="WORD", help="Also search all telemetry for this test value. Repeat it for several."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Find payloads in exported traces and logs.

    It names the scope and key of all that the guard would remove, and never a value. It exits with 1 if there is any.
    """
    from agent_capture.otlp.findings import PayloadSearch, TextSearch

    if not all(word.strip() for word in text or ()):
        raise CommandError("--text must not be empty")
    names = [PREFIX + name.upper() for name in settings_of("audit")]
    variables = {name: os.environ[name] for name in names if name in os.environ}
    payloads = PayloadSearch(command_settings(flags, variables))
    words = TextSearch(text or [])
    source = Source(files, recursive=True)
    with (
        _no_warnings(),
        sorted_traces(source, "Checking", inspect=words.search_other_fields if text else None) as traces,
    ):
        for trace in traces:
            payloads.search(trace)
            if text:
                words.search(trace)

    findings = payloads.findings + words.findings
    rows: list[list[str | int]] = [[*map(words.hide, finding), number] for finding, number in sorted(findings.items())]
    if as_json:
        print_json_lines(dict(zip(_COLUMNS, row, strict=True)) for row in rows)
    elif rows:
        print_table([column.upper() for column in _COLUMNS], rows)

    checked = f"{counted(traces.spans, 'span')} and {counted(traces.logs, 'log record')}"
    if rows:
        also = f", and the text in {counted(words.findings.total(), 'place')}" if text else ""
        note(f"Checked {checked}, and found payloads in {payloads.holders:,}{also}.")
        raise SystemExit(FAILED)
    if source.skipped:
        raise CommandError(f"there is no payload in {checked}, but what was skipped could not be checked")
    if not traces.spans and not traces.logs:
        raise CommandError(f"{source.name} holds no span and no log record, so nothing was checked")
    note(f"Checked {checked}, and found no payload.")


@contextmanager
def _no_warnings() -> Iterator[None]:
    """Silence the guard's warnings of the keys that it removes, since the report has those."""
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
