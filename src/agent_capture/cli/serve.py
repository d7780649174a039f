"""`serve`: the gateway, from its options to its last record."""

from __future__ import annotations

import gc
import ipaddress
import logging
import math
import os
import signal
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from typer import Option

from agent_capture.cli.output import CommandError, note
from agent_capture.cli.settings import command_settings, read_option, with_settings
from agent_capture.settings import Settings, describe, values

if TYPE_CHECKING:
    import ssl

    from agent_capture.otlp.gateway.gateway import GatewayOptions

_TOKEN_VARIABLE = "AGENT_CAPTURE_TOKEN"
_HEADERS_VARIABLE = "AGENT_CAPTURE_FORWARD_HEADERS"


class _Address(NamedTuple):
    """A host and port to listen on."""

    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        with suppress(ValueError):
            return ipaddress.ip_address(self.host).is_loopback
        return self.host == "localhost"


class _Tls(NamedTuple):
    """One certificate, in the forms that the two listeners take."""

    context: ssl.SSLContext
    key_and_certificate: tuple[bytes, bytes]


def _network(name: str, metavar: str, text: str) -> Any:
    """Declare an option that the help lists under "Network"."""
    return Option(name, metavar=metavar, help=text, rich_help_panel="Network")


@with_settings
def serve(
    flags: dict[str, object],
    forward: Annotated[str, _network("--forward", "URL", "The OTLP/HTTP base URL of the next hop.")],
    listen: Annotated[str, _network("--listen", "HOST:PORT", "For OTLP over HTTP.")] = "127.0.0.1:4318",
    grpc_listen: Annotated[str | None, _network("--grpc-listen", "HOST:PORT", "For OTLP over gRPC.")] = None,
    token_file: Annotated[
        Path | None, _network("--token-file", "FILE", f"Holds the bearer token for clients. Or set {_TOKEN_VARIABLE}.")
    ] = None,
    tls_cert: Annotated[Path | None, _network("--tls-cert", "FILE", "A certificate chain, as PEM.")] = None,
    tls_key: Annotated[Path | None, _network("--tls-key", "FILE", "Its key, if that is not in the same file.")] = None,
    max_request_bytes: Annotated[
        int, _network("--max-request-bytes", "BYTES", "The largest request, before and after decompression.")
    ] = 16 << 20,
    store: Annotated[str | None, Option(metavar="DIR", help="Also write the records to a store there.")] = None,
    quiet_seconds: Annotated[
        float, Option(metavar="SECONDS", help="How long a trace must be quiet before its runs are closed.")
    ] = 10.0,
    pass_service: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Leave this service's non-AI telemetry as it is. Repeat it for several."),
    ] = None,
) -> None:
    """Guard OTLP from agents in any language, and make records of their runs.

    Settings that have no option here come from OTEL_AGENT_CAPTURE_* variables.

    Example: `agent-capture serve --forward http://collector:4318 --rule suspicious --redactor mask`
    """
    if find_spec("aiohttp") is None:
        raise CommandError("serve needs aiohttp: install otel-agent-capture with the extra [gateway]")
    import asyncio

    from agent_capture.otlp.gateway.gateway import GatewayOptions

    if not 0 <= quiet_seconds < math.inf:
        raise CommandError("--quiet-seconds must be 0 or more")
    if max_request_bytes < 1:
        raise CommandError("--max-request-bytes must be 1 or more")
    options = GatewayOptions(
        read_option("--forward", values.url, forward),
        dict(read_option(_HEADERS_VARIABLE, values.headers, os.environ.get(_HEADERS_VARIABLE, ""))),
        _token(token_file),
        quiet_seconds,
        tuple(pass_service or ()),
        max_request_bytes,
    )
    http = _address("--listen", listen, options.token)
    grpc = None if grpc_listen is None else _address("--grpc-listen", grpc_listen, options.token)
    settings = _settings(flags, store, options)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    asyncio.run(_serve(settings, options, http, grpc, _tls(tls_cert, tls_key)))


async def _serve(
    settings: Settings, options: GatewayOptions, http: _Address, grpc: _Address | None, tls: _Tls | None
) -> None:
    """Run the listeners until SIGTERM or SIGINT, and then drain the gateway."""
    import asyncio

    from agent_capture.otlp.gateway.gateway import Gateway
    from agent_capture.otlp.gateway.http_listener import HttpListener

    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        # Windows has no such handlers. There, Ctrl+C cancels this task, which also drains.
        with suppress(NotImplementedError):
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)

    async with AsyncExitStack() as stack:
        gateway = Gateway(settings, options)
        stack.push_async_callback(gateway.drain)
        http_listener = HttpListener(gateway)
        stack.push_async_callback(http_listener.stop)
        port = await http_listener.start(http.host, http.port, tls.context if tls else None)
        scheme = "https" if tls else "http"
        places = f"{scheme}://{http._replace(port=port)}"
        if grpc is not None:
            from agent_capture.otlp.gateway.grpc_listener import GrpcListener

            grpc_listener = GrpcListener(gateway)
            port = await grpc_listener.start(str(grpc), tls.key_and_certificate if tls else None)
            stack.push_async_callback(grpc_listener.stop)
            places += f", and for gRPC on {grpc._replace(port=port)}"
        _tune_memory()
        note(f"Listening on {places}: {describe(settings)}.")
        await stopping.wait()


def _tune_memory() -> None:
    """Tune the garbage collector and the allocator for the gateway, which has this process to itself."""
    # Each request makes thousands of short-lived objects, and every full collection would visit all modules.
    gc.freeze()
    gc.set_threshold(20_000)
    # glibc hands freed memory back at once, unless it has seen a block this large freed. With runs of 32 KB, the page
    # faults of taking it again for each request cost 5 µs a span, of 28.
    bytes(16 << 20)


def _settings(flags: dict[str, object], store: str | None, options: GatewayOptions) -> Settings:
    """Return the gateway's settings. Records go to the next hop, unless they have an endpoint of their own."""
    from agent_capture.otlp.client import connect

    if store is not None:
        flags = {**flags, "store_directory": store}
    settings = replace(command_settings(flags, os.environ), guard="all", debug=None)
    if settings.store_directory is not None:
        # A bad directory should stop the start, and not cost each record.
        Path(settings.store_directory).expanduser().mkdir(mode=0o700, parents=True, exist_ok=True)
    if settings.record_exporter is None:
        return replace(settings, record_exporter=connect(options.forward, headers=options.forward_headers))
    return settings


def _token(file: Path | None) -> str | None:
    """Return the bearer token from `file`, or else from its variable. None if neither is given."""
    if file is None:
        return os.environ.get(_TOKEN_VARIABLE, "").strip() or None
    token = file.read_text(encoding="utf-8-sig", errors="replace").strip()
    if not token:
        raise CommandError(f"--token-file {file} is empty")
    return token


def _address(option: str, text: str, token: str | None) -> _Address:
    """Parse an option's `HOST:PORT`. An address beyond loopback is refused unless there is a token."""
    host, colon, port = text.rpartition(":")
    if not colon or not port.isdecimal() or int(port) > 65535 or "/" in host:
        raise CommandError(f"{option} must be like 127.0.0.1:4318, not {text!r}")
    address = _Address(host.strip("[]") or "0.0.0.0", int(port))
    if token is None and not address.is_loopback:
        raise CommandError(f"{option} is beyond loopback, so it needs a token: give --token-file or {_TOKEN_VARIABLE}")
    return address


def _tls(certificate: Path | None, key: Path | None) -> _Tls | None:
    """Load a certificate and its key, which may be in one file. None without a certificate."""
    import ssl

    if certificate is None:
        if key is not None:
            raise CommandError("--tls-key needs --tls-cert")
        return None
    key_and_certificate = (key or certificate).read_bytes(), certificate.read_bytes()
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key, password="")
    except ssl.SSLError:
        raise CommandError("--tls-cert and --tls-key must be a PEM certificate and its unencrypted key") from None
    return _Tls(context, key_and_certificate)
