"""What the commands print. Data goes to standard output; notes, errors and progress go to standard error."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from agent_capture.evals.writing import write_dataset
from agent_capture.otlp.files import Source
from agent_capture.terminal import one_line

if TYPE_CHECKING:
    from rich.console import Console

FAILED, BAD_INPUT = 1, 2
_LONG_READ_BYTES = 32 << 20


class CommandError(Exception):
    """Ends the command with one line for the user."""

    def __init__(self, message: str, exit_code: int = BAD_INPUT) -> None:
        super().__init__(message)
        self.exit_code = exit_code


def note(message: str) -> None:
    sys.stdout.flush()
    print(one_line(message), file=sys.stderr)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def print_json_lines(values: Iterable[Any]) -> None:
    write_dataset(sys.stdout.buffer, None, values)
    sys.stdout.buffer.flush()


def console() -> Console:
    """It reads no markup or emoji codes in a text, and does not squeeze what is piped into 80 columns."""
    from rich.console import Console

    return Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 400)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Whole numbers are set to the right, and texts are escaped. Other cells are Rich renderables."""
    from rich.table import Table

    rows = list(rows)
    table = Table(box=None, pad_edge=False)
    for column, cell in zip(columns, rows[0], strict=True):
        table.add_column(column, justify="right" if isinstance(cell, int) else "left", overflow="fold")
    for row in rows:
        table.add_row(*(f"{c:,}" if isinstance(c, int) else one_line(c) if isinstance(c, str) else c for c in row))
    console().print(table)


@contextmanager
def reading(source: Source, quiet: bool = False) -> Iterator[None]:
    """Shows how far a long read has got, and afterwards which lines were skipped."""
    try:
        with progress("Reading", source.size, lambda: source.position, quiet or source.size < _LONG_READ_BYTES):
            yield
    finally:
        for (path, _), skipped in source.skipped.items() if source.objects else ():
            note(f"warning: {path}: {skipped}")


@contextmanager
def progress(label: str, total: int, done: Callable[[], int], quiet: bool) -> Iterator[None]:
    """A bar on a terminal. It asks `done` from its own thread, so that the work pays nothing for it."""
    if quiet or not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.live import Live
    from rich.progress import Progress

    errors = Console(stderr=True)
    bar = Progress(console=errors)
    task = bar.add_task(label, total=total)

    def current() -> Progress:
        bar.update(task, completed=done())
        return bar

    with Live(console=errors, get_renderable=current, transient=True, redirect_stdout=False):
        yield
