"""`view`: serve the viewer on loopback."""

import gc
import logging
import secrets
import socket
from pathlib import Path
from typing import Annotated

from typer import Option

from agent_capture.cli.options import RecordSource
from agent_capture.cli.output import CommandError, counted, note

_LOOPBACK = "127.0.0.1"


def view(
    source: RecordSource,
    cases: Annotated[
        Path | None,
        Option(metavar="DIR", file_okay=False, help="Where to save pytest cases. Without it nothing is written."),
    ] = None,
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="By default any free port.")] = 0,
) -> None:
    """Review issues and runs in a browser, and save runs as test cases.

    It listens on this machine only, and prints an address with a token in it.

    Example: `agent-capture view captures --cases tests/cases`
    """
    try:
        from werkzeug.serving import make_server

        from agent_capture.viewer.app import create_app
        from agent_capture.viewer.index import Index
    except ModuleNotFoundError as error:
        raise CommandError(f"view needs {error.name}: install otel-agent-capture with the extra [view]") from None

    try:
        listener = socket.create_server((_LOOPBACK, port))
    except OSError as error:
        raise CommandError(f"cannot listen on port {port} ({error.strerror}): leave --port out for any") from None
    with listener:
        index = Index(source)
        index.refresh()
        index.sort()
        # Or a page would now and then wait for a collection, which takes 0.3 s with a million rows.
        gc.freeze()
        token = secrets.token_urlsafe(24)
        # Its log of requests would have the token and what was searched for.
        logging.getLogger("werkzeug").setLevel(logging.WARNING)
        app = create_app(index, cases, token)
        # Compiled now, or the first visit to each screen would take 40 ms longer.
        for template in app.jinja_env.list_templates():
            app.jinja_env.get_template(template)
        server = make_server(_LOOPBACK, port, app, threaded=True, fd=listener.fileno())
        print(f"http://{_LOOPBACK}:{listener.getsockname()[1]}/?token={token}", flush=True)
        note(f"Open that address to see {counted(index.all_runs.runs, 'record')}. Ctrl+C stops the viewer.")
        server.serve_forever()
