"""The `agent-capture` command. `app.py` lists the subcommands, and each has a file of its own."""

import io
import os
import sys
from collections.abc import Sequence

from agent_capture.cli.app import build_app
from agent_capture.cli.output import BAD_INPUT, CommandError, note
from agent_capture.otlp.files import SourceError


def main(arguments: Sequence[str] | None = None) -> None:
    """Exits with 0 for success, 1 for a finding or a job that failed, and 2 for bad input."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if arguments is None:
        arguments = sys.argv[1:]
    try:
        build_app(arguments)(arguments, prog_name="agent-capture")
    except CommandError as error:
        _fail(str(error), error.exit_code)
    except SourceError as error:
        _fail(str(error), BAD_INPUT)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), BAD_INPUT)


def _fail(message: str, exit_code: int) -> None:
    try:
        sys.stdout.flush()
    except OSError:
        # Or what is buffered would fail again, here and at exit, with a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    note(f"error: {message}")
    sys.exit(exit_code)
