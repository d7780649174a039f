"""The `agent-capture` command: the list of its subcommands, and how an error becomes an exit code.

Each subcommand is a function, with its options as parameters and its help as the docstring.
"""

import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import IO, Annotated

import typer

from agent_capture.cli.output import BAD_INPUT, CLOSED_PIPE, CommandError, note
from agent_capture.otlp.files import SourceError
from agent_capture.version import __version__

_COMMANDS = {
    "demo": ":demo",
    "issues": ".counting:issues",
    "view": ".browsing:view",
    "list": ".browsing:list_records",
    "show": ".browsing:show",
    "stats": ".counting:stats",
    "export": ".export:export",
    "forget": ".forget:forget",
    "send": ".send:send",
    "replay": ".traces:replay",
    "audit": ".traces:audit",
    "serve": ".serve:serve",
    "doctor": ".doctor:doctor",
}
"""Each command's `module:function`, relative to this package, in the order of the help."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line.

    It exits with 0 for success, 1 for a finding or a job that failed, 2 for bad input, and 141 for a closed pipe.
    """
    _replace_closed_streams()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _run_or_report(sys.argv[1:] if arguments is None else arguments)
    except BrokenPipeError:
        # SIGPIPE's default action would do this too, but would also end `serve` when a client hangs up.
        _discard(sys.stdout)
        _discard(sys.stderr)
        sys.exit(CLOSED_PIPE)


def demo() -> None:
    """Capture three runs of a scripted agent. It needs no key and no network."""
    from agent_capture.demo import run

    run()


def _build_app(arguments: Sequence[str]) -> typer.Typer:
    """Return the application for a command line. If that names a command, no other command's module is imported."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        # Typer's tracebacks can show local variables, which hold content.
        pretty_exceptions_enable=False,
        rich_markup_mode="markdown",
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback(epilog="Exit codes: 0 success, 1 a finding or a job that failed, 2 bad input.")(_root)
    named = [name for name in arguments[:1] if name in _COMMANDS]
    for name in named or _COMMANDS:
        app.command(name)(resolve_name(__name__ + _COMMANDS[name]))
    return app


def _print_version(asked: bool) -> None:
    if asked:
        print(f"agent-capture {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    """Turn captured AI agent runs into eval cases, and check that prompts stay out of your telemetry."""


def _replace_closed_streams() -> None:
    """Put the null device in place of each standard stream that is closed, as by `>&-`. Python has None for those."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open(mode, encoding="utf-8", errors="replace"))  # noqa: SIM115


def _run_or_report(arguments: Sequence[str]) -> None:
    """Run a command, and turn each expected error into one line and an exit code."""
    try:
        _run(arguments)
    except CommandError as error:
        _fail(str(error), error.exit_code)
    except SourceError as error:
        _fail(str(error), BAD_INPUT)
    except BrokenPipeError:
        raise
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), BAD_INPUT)


def _run(arguments: Sequence[str]) -> None:
    """Run a command and write out what it printed. It ends in `SystemExit`, or in the error that stopped it."""
    try:
        _build_app(arguments)(arguments, prog_name="agent-capture")
    except SystemExit as ending:
        # Typer and Rich both turn a closed pipe into the exit code 1.
        if isinstance(ending.__context__, BrokenPipeError):
            raise ending.__context__ from None
        sys.stdout.flush()
        raise


def _fail(message: str, exit_code: int) -> None:
    try:
        sys.stdout.flush()
    except OSError:
        _discard(sys.stdout)
    note(f"error: {message}")
    sys.exit(exit_code)


def _discard(stream: IO[str]) -> None:
    """Send a stream to the null device. What it has buffered would otherwise fail again at exit, with a traceback."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
