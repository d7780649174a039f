"""The command line that the benchmarks have in common."""

from collections.abc import Callable, Iterable
from typing import Annotated, Any

import typer

Quick = Annotated[bool, typer.Option("--quick", help="Take only a few rounds, for a rough look.")]


def chosen(text: str, choices: Iterable[Any], option: str) -> list[Any]:
    """The choices that a comma-separated text names, in their own order. An empty text names all."""
    by_name = {str(choice): choice for choice in choices}
    names = set(text.replace(",", " ").split())
    if unknown := names - by_name.keys():
        raise typer.BadParameter(f"{min(unknown)!r} is not one of {', '.join(by_name)}", param_hint=option)
    return [choice for name, choice in by_name.items() if name in names or not names]


def run_command(main: Callable[..., None], summary: str | None) -> None:
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command(help=summary)(main)
    app()
