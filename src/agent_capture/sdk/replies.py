"""What an OTLP receiver answered. The SDK's exporters ignore that, and take a partial success for a whole one."""

from collections.abc import Callable
from typing import Any

from google.protobuf import json_format, message  # type: ignore[import-untyped,unused-ignore]
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse

from agent_capture.sdk.otlp import IsolatedOTLPExporter


def is_otlp(exporter: Any) -> bool:
    return type(exporter).__name__ == "OTLPLogExporter"


class Replies:
    """Listens to one OTLP log exporter."""

    def __init__(self, exporter: Any) -> None:
        self.rejected = 0
        """Log records that were turned down inside a successful reply."""
        self.failure = ""
        """Why the latest request failed, if it did. It quotes nothing: a reply may echo content, a URL a password."""
        if isinstance(exporter, IsolatedOTLPExporter):
            exporter = exporter._exporter
        if hasattr(exporter, "_stub"):
            # The exporter makes a new client from `_stub` when it reconnects.
            make_client = exporter._stub
            exporter._stub = lambda channel: self._watch_client(make_client(channel))
            self._watch_client(exporter._client)
        else:
            session = getattr(exporter, "_session", None) or exporter._client._transport._session
            session.request = self._watched(session.request, self._read_http)

    def _watch_client(self, client: Any) -> Any:
        client.Export = self._watched(client.Export, self._read)
        return client

    def _watched(self, call: Callable[..., Any], read: Callable[[Any], None]) -> Callable[..., Any]:
        def watched(*arguments: Any, **options: Any) -> Any:
            try:
                reply = call(*arguments, **options)
            except Exception as error:
                code = getattr(error, "code", None)
                self.failure = f"gRPC {code().name}" if callable(code) else type(error).__name__
                raise
            self.failure = ""
            read(reply)
            return reply

        return watched

    def _read(self, reply: Any) -> None:
        self.rejected += reply.partial_success.rejected_log_records

    def _read_http(self, response: Any) -> None:
        # Most redirects turn a POST into a GET, whose 200 means nothing.
        if not 200 <= response.status_code < 300 or response.request.method != "POST":
            self.failure = f"HTTP {(response.history or [response])[0].status_code}"
            return
        reply = ExportLogsServiceResponse()
        try:
            if response.content.startswith(b"{"):
                json_format.Parse(response.content, reply, ignore_unknown_fields=True)
            else:
                reply.ParseFromString(response.content)
        except (json_format.Error, message.Error, ValueError):
            # Some back ends answer in plain text. A web page is a log-in form or the wrong port.
            if "html" in response.headers.get("content-type", ""):
                self.failure = "a web page in place of an OTLP reply"
        self._read(reply)
