"""`agent-capture view`: pages for reviewing issues and saving runs as cases. It needs the extra `view`.

This is its server, which decides who may ask. `screens.py` has the pages, and `index.py` the runs that they show.
"""

from __future__ import annotations

import gc
import json
import logging
import re
import secrets
import socket
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from flask import Flask, Response, render_template, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException
from werkzeug.serving import make_server

from agent_capture.core.event import SIGNALS
from agent_capture.otlp.files import SourceError
from agent_capture.stores.issues import utc
from agent_capture.terminal import format_duration, printable
from agent_capture.viewer import charts
from agent_capture.viewer.index import PAGE_SIZE, Index
from agent_capture.viewer.screens import Screens

_LOOPBACK = "127.0.0.1"
_LOOPBACK_NAMES = ("127.0.0.1", "localhost", "[::1]")
_SIGNAL = re.compile(rf"(?<!in )\b({'|'.join(SIGNALS)})\b")
_MAX_FORM_BYTES = 4 << 20
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def listen(port: int) -> socket.socket:
    """Open a port that only this machine can reach. 0 is any free one."""
    return socket.create_server((_LOOPBACK, port))


def serve(listener: socket.socket, source: Path, cases: Path | None, on_ready: Callable[[str, int], None]) -> None:
    """Read a source and serve it until interrupted. `on_ready` gets the address to open and the number of records."""
    index = Index(source)
    index.refresh()
    index.sort()
    # Without this, a page would now and then wait for a garbage collection: 0.3 s with a million rows.
    gc.freeze()
    token = secrets.token_urlsafe(24)
    # Werkzeug's log of requests would have the token and what was searched for.
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    app = create_app(index, cases, token)
    # Compiled now, or the first visit to each screen would take 40 ms longer.
    for template in app.jinja_env.list_templates():
        app.jinja_env.get_template(template)
    port = listener.getsockname()[1]
    server = make_server(_LOOPBACK, port, app, threaded=True, fd=listener.fileno())
    on_ready(f"http://{_LOOPBACK}:{port}/?token={token}", index.all_runs.runs)
    server.serve_forever()


def create_app(index: Index, cases: Path | None, token: str) -> Flask:
    """Return the WSGI application. It answers only requests that have `token` and a loopback `Host`."""
    app = Flask(__name__)
    app.config.update(MAX_CONTENT_LENGTH=_MAX_FORM_BYTES, MAX_FORM_MEMORY_SIZE=_MAX_FORM_BYTES)
    app.jinja_options = {"trim_blocks": True, "lstrip_blocks": True}
    app.jinja_env.globals.update(index=index, cases=cases, charts=charts, page_size=PAGE_SIZE)
    app.jinja_env.filters.update(
        number="{:,}".format,
        moment=_moment,
        duration=format_duration,
        pretty=_pretty,
        headline=_headline,
        text=printable,
    )

    screens = Screens(index, cases)
    app.add_url_rule("/", view_func=screens.issues)
    app.add_url_rule("/issues/<path:issue_id>", view_func=screens.runs)
    app.add_url_rule("/run", view_func=screens.run, methods=["GET", "POST"])
    app.add_url_rule("/version", view_func=screens.version)

    @app.url_defaults
    def add_token(endpoint: str, values: dict[str, Any]) -> None:
        # A cookie would be sent to every other server on this machine too.
        values["token"] = token

    @app.before_request
    def admit() -> Response | None:
        """Refuse a request without the token or a loopback `Host`. Before a page, bring the index up to date."""
        host = request.headers.get("Host", "").lower()
        is_loopback = host in _LOOPBACK_NAMES or host.rpartition(":")[0] in _LOOPBACK_NAMES
        has_token = secrets.compare_digest(request.args.get("token", "").encode(), token.encode())
        if not (is_loopback and has_token):
            # No template, as its links have the token.
            return Response("Open the whole address that `agent-capture view` printed.\n", 403, mimetype="text/plain")
        if request.endpoint != "static":
            index.refresh()
        return None

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(HTTPException)
    def explain_refusal(error: HTTPException) -> ResponseReturnValue:
        return render_template("error.html", title=error.name, message=error.description), error.code or 500

    @app.errorhandler(SourceError)
    @app.errorhandler(OSError)
    def explain_bad_source(error: Exception) -> ResponseReturnValue:
        return render_template("error.html", title="The source cannot be read", message=str(error)), 503

    _serve_one_at_a_time(app)
    return app


def _serve_one_at_a_time(app: Flask) -> None:
    """Put a lock around each request, as the index is for one thread. Idle connections still need threads."""
    lock, handle = threading.Lock(), app.wsgi_app

    def locked(environ: Any, start_response: Any) -> Any:
        with lock:
            return handle(environ, start_response)

    app.wsgi_app = locked  # type: ignore[method-assign]


def _headline(summary: str) -> str:
    """An issue's summary in plain words: "Tool loop" for `tool_loop`."""
    plain = _SIGNAL.sub(lambda signal: signal[0].replace("_", " "), summary)
    return plain[:1].upper() + plain[1:]


def _moment(seconds: float) -> str:
    moment = utc(seconds)
    return f"{moment:%b} {moment.day}, {moment:%H:%M}"


def _pretty(value: Any) -> str:
    """A text as it is, and any other JSON value indented."""
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
