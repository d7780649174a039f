"""An OTLP log exporter for a destination of its own.

The SDK's exporters fill every gap from `OTEL_EXPORTER_OTLP_*`, and newer ones add its headers even to those that they
are given. That would hand the main back end's credentials to another host.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from agent_capture.sdk.logs import LogRecordExporter, otlp_exporter_class
from agent_capture.version import __version__

_TIMEOUT_SECONDS = 10
_LOGS_PATH = "/v1/logs"


def isolated_exporter(endpoint: str, protocol: str = "http/protobuf", headers: Mapping[str, str] | None = None) -> Any:
    """An exporter to the base URL `endpoint` that takes no address, header or certificate from the environment."""
    if protocol not in ("grpc", "http/protobuf"):
        raise ValueError(f"protocol must be 'grpc' or 'http/protobuf', not {protocol!r}")
    if urlsplit(endpoint).scheme not in ("http", "https"):
        raise ValueError("endpoint must be a URL that starts with http:// or https://")
    lowered = {name.lower(): value for name, value in (headers or {}).items()}
    connect = partial(_grpc_exporter if protocol == "grpc" else _http_exporter, endpoint, lowered)
    return IsolatedOTLPExporter(connect, host=urlsplit(endpoint).netloc.rpartition("@")[2])


class IsolatedOTLPExporter(LogRecordExporter):
    """Reconnects when it is used after `shutdown`: set-ups with the same variables share one, and end separately."""

    def __init__(self, connect: Callable[[], Any], host: str) -> None:
        self.__name__ = f"OTLP at {host}"
        """For the start-up lines. The rest of a URL can hold a secret."""
        self._connect = connect
        self._exporter = connect()

    def export(self, batch: Sequence[Any]) -> Any:
        exporter = self._exporter = self._exporter or self._connect()
        return exporter.export(batch)

    def force_flush(self, timeout_millis: float = 10_000) -> bool:
        return True

    def shutdown(self, timeout_millis: float = 30_000, **kwargs: Any) -> None:
        exporter, self._exporter = self._exporter, None
        if exporter is not None:
            exporter.shutdown()


def _grpc_exporter(endpoint: str, headers: dict[str, str]) -> Any:
    import grpc

    insecure = urlsplit(endpoint).scheme == "http"
    return otlp_exporter_class("grpc")(
        endpoint=endpoint,
        insecure=insecure,
        credentials=None if insecure else grpc.ssl_channel_credentials(),
        # An empty value would mean "read the environment". A lone comma parses to no headers.
        headers=headers or ",",
        timeout=_TIMEOUT_SECONDS,
        compression=grpc.Compression.NoCompression,
    )


def _http_exporter(endpoint: str, headers: dict[str, str]) -> Any:
    from opentelemetry.exporter.otlp.proto.http import Compression

    parts = urlsplit(endpoint)
    url = parts._replace(path=parts.path.rstrip("/").removesuffix(_LOGS_PATH) + _LOGS_PATH).geturl()
    return otlp_exporter_class("http/protobuf")(
        endpoint=url, timeout=_TIMEOUT_SECONDS, compression=Compression.NoCompression, session=_sealed_session(headers)
    )


def _sealed_session(headers: dict[str, str]) -> Any:
    """A session that sends through a second one, which the SDK cannot give headers or certificates."""
    import requests

    inner = requests.Session()
    inner.headers.update({"content-type": "application/x-protobuf", "user-agent": f"otel-agent-capture/{__version__}"})
    inner.headers.update(headers)

    def request(method: str, url: str, **options: Any) -> Any:
        passed_on = {name: options[name] for name in ("data", "timeout", "allow_redirects") if name in options}
        return inner.request(method, url, **passed_on)

    outer: Any = requests.Session()
    outer.request, outer.close = request, inner.close
    return outer
