"""The command line that the benchmarks have in common."""

from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any

import typer

from benchmarks.harness.report import Report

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


def run_parts(parts: Mapping[str, Callable[[Report, bool], None]], summary: str | None, *packages: str) -> None:
    """Run a benchmark of independent parts. Each is given the report and whether to be quick."""

    def main(
        quick: Quick = False,
        only: Annotated[str, typer.Option(help=f"Parts, comma-separated: {', '.join(parts)}.")] = "",
    ) -> None:
        names, report = chosen(only, parts, "--only"), Report(*packages)
        for name in names:
            parts[name](report, quick)
        report.finish()

    run_command(main, summary)
