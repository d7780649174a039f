"""The commands, their options and their help."""

from enum import Enum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from agent_capture.cli.options import (
    Agents,
    AsJson,
    Ids,
    RecordSource,
    Since,
    Statuses,
    TelemetryFiles,
    Tools,
    Until,
    build_filter,
)
from agent_capture.evals.formats import FORMATS
from agent_capture.otlp.files import Source
from agent_capture.version import __version__

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    # Typer's tracebacks can show local variables, which hold content.
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)
FormatName = Enum("FormatName", {name: name for name in FORMATS})  # type: ignore[misc]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"agent-capture {__version__}")
        raise typer.Exit


@app.callback(epilog="Exit codes: 0 success, 1 a finding or a job that failed, 2 bad input.")
def _root(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    """Turn captured AI agent runs into eval cases, and check that prompts stay out of your telemetry."""


@app.command()
def demo() -> None:
    """Capture three runs of a scripted agent. It needs no key and no network."""
    from agent_capture.demo import run

    run()


@app.command("list")
def list_(
    source: RecordSource,
    limit: Annotated[
        int | None,
        Option(
            "--limit", "-n", min=0, metavar="N", help="Only the newest N; 0 is all. A terminal gets 50, a pipe all."
        ),
    ] = None,
    as_json: AsJson = False,
    since: Since = None,
    until: Until = None,
    agent: Agents = None,
    status: Statuses = None,
    tool: Tools = None,
    ids: Ids = None,
) -> None:
    """List records, one to a line, oldest first.

    Example: `agent-capture list captures --since 12h --status failed`
    """
    from agent_capture.cli.listing import list_records

    list_records(Source([source]), build_filter(since, until, agent, status, tool, ids), limit, as_json)


@app.command()
def show(
    source: RecordSource,
    identifier: Annotated[str, Argument(metavar="ID", help="A record id or trace id, or the start of one.")],
    as_json: AsJson = False,
    since: Since = None,
    until: Until = None,
    agent: Agents = None,
    status: Statuses = None,
    tool: Tools = None,
) -> None:
    """Show a record in full: its input, tool calls and answer.

    Example: `agent-capture show captures 3f9a1c`
    """
    from agent_capture.cli.listing import show_records

    show_records(Source([source]), build_filter(since, until, agent, status, tool, [identifier]), as_json)


@app.command()
def stats(
    source: RecordSource,
    as_json: AsJson = False,
    since: Since = None,
    until: Until = None,
    agent: Agents = None,
    status: Statuses = None,
    tool: Tools = None,
) -> None:
    """Count failures by agent, tool, error type and day.

    A failure is a run that failed, was cancelled or was abandoned. For a tool it is a call that gave an error.
    """
    from agent_capture.cli.stats import print_stats

    print_stats(Source([source]), build_filter(since, until, agent, status, tool, None), as_json)


@app.command()
def export(
    source: RecordSource,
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
    since: Since = None,
    until: Until = None,
    agent: Agents = None,
    status: Statuses = None,
    tool: Tools = None,
    ids: Ids = None,
) -> None:
    """Write records as an eval dataset.

    Duplicates, structure-only records and truncated records are left out, and counted.

    Example: `agent-capture export captures --format pydantic-evals -o cases.json`
    """
    from agent_capture.cli.export import export_records

    wanted = build_filter(since, until, agent, status, tool, ids)
    export_records(Source([source]), wanted, FORMATS[format_name.value], output, expected)


@app.command()
def replay(
    files: TelemetryFiles,
    rule: Annotated[
        str | None,
        Option("--rule", metavar="RULE", help="Keep the runs that match: unsuccessful,tool_error or module:name."),
    ] = None,
    redactor: Annotated[
        str | None,
        Option("--redactor", metavar="REDACTOR", help="mask, keep_all or module:name. Without it: structure only."),
    ] = None,
    sample_rate: Annotated[
        float | None,
        Option(metavar="RATE", help="The share of other runs to keep: 0 with a rule, else 1, unless given."),
    ] = None,
    error_text: Annotated[
        bool, Option("--error-text", help="Give a failed run's error message to the redactor, as its output.")
    ] = False,
    store: Annotated[
        Path | None, Option(metavar="DIR", help="Append the records to this store, in place of showing them.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run capture over exported traces and logs.

    Use it to try a policy before deploying it, or to capture from services in other languages.
    OTEL_* variables have no effect on it, and it sends nothing.

    Example: `agent-capture replay traces.jsonl logs.jsonl --rule unsuccessful --redactor mask`
    """
    from agent_capture.cli.replay import replay_telemetry

    policy = {"rule": rule, "redactor": redactor, "sample_rate": sample_rate, "error_text": error_text}
    replay_telemetry(Source(files), policy, store, as_json)


@app.command()
def audit(
    files: TelemetryFiles,
    keep_attributes: Annotated[
        list[str] | None,
        Option(metavar="GLOBS", help="Attributes that you allow. By default OTEL_AGENT_CAPTURE_KEEP_ATTRIBUTES."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Find payloads in exported traces and logs.

    It names the scope and key of all that the guard would remove, and never a value. It exits with 1 if there is any.
    """
    from agent_capture.cli.audit import audit_telemetry

    audit_telemetry(Source(files), keep_attributes, as_json)


@app.command()
def send(
    source: RecordSource,
    endpoint: Annotated[
        str | None,
        Option(
            metavar="URL",
            help="An OTLP base URL. By default OTEL_AGENT_CAPTURE_RECORD_ENDPOINT, then OTEL_EXPORTER_OTLP_ENDPOINT.",
        ),
    ] = None,
    protocol: Annotated[
        str | None, Option("--protocol", metavar="PROTOCOL", help="For --endpoint: http/protobuf (default) or grpc.")
    ] = None,
    header: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="For --endpoint. Repeat it for several.")
    ] = None,
    since: Since = None,
    until: Until = None,
    agent: Agents = None,
    status: Statuses = None,
    tool: Tools = None,
    ids: Ids = None,
) -> None:
    """Send stored records over OTLP again, with the same ids.

    It exits with 1 unless the receiver accepted every record.

    Example: `agent-capture send captures --since 6h --endpoint http://localhost:4318`
    """
    from agent_capture.cli.send import send_records

    wanted = build_filter(since, until, agent, status, tool, ids)
    send_records(Source([source]), wanted, endpoint, protocol, header)


@app.command()
def doctor(as_json: AsJson = False) -> None:
    """Check the settings, the instrumentations and the guard.

    Run it in the application's environment. It prints no secret, and exits with 1 if it finds a problem.
    """
    from agent_capture.cli.doctor import examine

    examine(as_json)
