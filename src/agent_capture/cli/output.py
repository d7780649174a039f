"""What the commands print. Data goes to standard output; notes, errors and progress go to standard error.

Rich is imported only where it is used, which saves a command that prints JSON about 0.1 s.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from agent_capture.evals.writing import write_json_lines
from agent_capture.otlp.files import Source
from agent_capture.terminal import one_line

if TYPE_CHECKING:
    from rich.console import Console, RenderableType

FAILED = 1
BAD_INPUT = 2
CLOSED_PIPE = 141
"""What a shell reports for a program that SIGPIPE has ended."""
_LONG_READ_BYTES = 32 << 20
_PIPE_WIDTH = 400


class CommandError(Exception):
    """Ends the command with one line for the user."""

    def __init__(self, message: str, exit_code: int = BAD_INPUT) -> None:
        super().__init__(message)
        self.exit_code = exit_code


def note(message: str) -> None:
    """Print one line on standard error, after whatever data was printed before it."""
    sys.stdout.flush()
    print(one_line(message), file=sys.stderr)


def counted(number: int, noun: str) -> str:
    """Return a number with its noun, such as "1 record" or "1,200 records"."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {noun}s"


def print_json_lines(values: Iterable[Any]) -> None:
    write_json_lines(sys.stdout.buffer, values)
    sys.stdout.buffer.flush()


def console() -> Console:
    """A console that reads no markup or emoji codes in a text, and does not squeeze what is piped into 80 columns."""
    from rich.console import Console

    width = None if sys.stdout.isatty() else _PIPE_WIDTH
    return Console(markup=False, emoji=False, highlight=False, width=width)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[RenderableType | int | None]]) -> None:
    """Print at least one row. Numbers are set to the right, with None as an unknown one, and texts are escaped."""
    from rich.table import Table

    rows = list(rows)
    table = Table(box=None, pad_edge=False)
    for column, cell in zip(columns, rows[0], strict=True):
        is_number = cell is None or isinstance(cell, int)
        table.add_column(column, justify="right" if is_number else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(_cell, row))
    console().print(table)


def _cell(value: RenderableType | int | None) -> RenderableType:
    if value is None:
        return "-"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, str):
        return one_line(value)
    return value


@contextmanager
def reading(source: Source, quiet: bool = False) -> Iterator[None]:
    """Show how far a long read has got, and afterwards which lines were skipped."""
    try:
        quiet = quiet or source.size < _LONG_READ_BYTES
        with progress("Reading", source.size, lambda: source.position, quiet):
            yield
    finally:
        # A file with nothing but bad lines gets an error of its own.
        if source.objects:
            for (path, _), skipped in source.skipped.items():
                note(f"warning: {path}: {skipped}")


@contextmanager
def progress(label: str, total: int, done: Callable[[], int], quiet: bool) -> Iterator[None]:
    """Show a bar on a terminal. It asks `done` from its own thread, so that the work pays nothing for it."""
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
