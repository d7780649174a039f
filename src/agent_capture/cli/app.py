"""The list of commands. Each one's options and help stand with its function."""

from collections.abc import Sequence
from pkgutil import resolve_name
from typing import Annotated

import typer

from agent_capture.version import __version__

COMMANDS = {
    "demo": "demo:demo",
    "issues": "issues:issues",
    "view": "view:view",
    "list": "listing:list_records",
    "show": "listing:show",
    "stats": "stats:stats",
    "export": "export:export",
    "forget": "forget:forget",
    "send": "send:send",
    "replay": "replay:replay",
    "audit": "audit:audit",
    "serve": "serve:serve",
    "doctor": "doctor:doctor",
}
"""Each command's `module:function` in this package, in the order of the help."""


def build_app(arguments: Sequence[str]) -> typer.Typer:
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
    named = [name for name in arguments[:1] if name in COMMANDS]
    for name in named or COMMANDS:
        app.command(name)(resolve_name(f"{__package__}.{COMMANDS[name]}"))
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
