"""Log exporters from the standard `OTEL_*` variables, for an application that has no LoggerProvider."""

from __future__ import annotations

import logging
import os
from typing import Any
from urllib.parse import urlsplit

from agent_capture.settings import values

logger = logging.getLogger("agent_capture")

_OTLP_GRPC_PORT = 4317


def exporters_from_environment() -> list[Any]:
    """Empty when no variable names an exporter or an endpoint: a default address is never dialled unasked."""
    names = values.names(os.environ.get("OTEL_LOGS_EXPORTER", "").lower()) or (("otlp",) if _otlp("ENDPOINT") else ())
    exporters = []
    for name in () if "none" in names else dict.fromkeys(names):
        try:
            exporters.append(_exporter_class(name)())
        except Exception as error:
            cause = error if isinstance(error, _Unknown) else f"setting it up raised {type(error).__name__}"
            logger.error("agent_capture: the exporter %r (OTEL_LOGS_EXPORTER) cannot be used: %s", name, cause)
    return exporters


class _Unknown(Exception):
    """Its text holds no secret, so it may be logged."""


def _exporter_class(name: str) -> Any:
    from importlib.metadata import entry_points

    if name == "otlp":
        name = "otlp_proto_grpc" if _protocol() == "grpc" else "otlp_proto_http"
    for entry_point in entry_points(group="opentelemetry_logs_exporter", name=name):
        return entry_point.load()
    raise _Unknown("no installed package provides it")


def _protocol() -> str:
    # The specification's default is HTTP and Python's is gRPC, so the port is the best sign of what is listening.
    usual = "grpc" if urlsplit("//" + _otlp("ENDPOINT").split("//")[-1]).port == _OTLP_GRPC_PORT else "http/protobuf"
    try:
        return values.protocol(_otlp("PROTOCOL") or usual)
    except ValueError as error:
        raise _Unknown(f"OTEL_EXPORTER_OTLP_PROTOCOL {error}") from None


def _otlp(suffix: str) -> str:
    specific, general = (os.environ.get(f"OTEL_EXPORTER_OTLP_{signal}{suffix}", "") for signal in ("LOGS_", ""))
    return specific.strip() or general.strip()
