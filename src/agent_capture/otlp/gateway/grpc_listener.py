"""OTLP over gRPC. Its messages are the bodies of OTLP/HTTP, so they take the same way."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator
from functools import partial

import grpc

from agent_capture.otlp.gateway.export_requests import PROTOBUF, Signal
from agent_capture.otlp.gateway.gateway import (
    GRACE_SECONDS,
    TOO_SLOW,
    UNAUTHORIZED,
    UPLOAD_SECONDS,
    Answer,
    Gateway,
)

_MAX_UPLOADS = 4
"""gRPC shows no message until it is whole, so memory is bounded by how many are received at a time."""
_TURN_SECONDS = 1.0
_SERVICES: dict[Signal, str] = {
    "traces": "opentelemetry.proto.collector.trace.v1.TraceService",
    "logs": "opentelemetry.proto.collector.logs.v1.LogsService",
    "metrics": "opentelemetry.proto.collector.metrics.v1.MetricsService",
}
_CODES = {
    401: grpc.StatusCode.UNAUTHENTICATED,
    403: grpc.StatusCode.PERMISSION_DENIED,
    404: grpc.StatusCode.UNIMPLEMENTED,
    413: grpc.StatusCode.RESOURCE_EXHAUSTED,
    503: grpc.StatusCode.UNAVAILABLE,
}


class GrpcListener:
    """Serves the three signals' `Export` methods."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._uploads: list[asyncio.Future[bytes]] = []
        """The messages that are being received, oldest first."""
        self._server = grpc.aio.server(
            options=[
                ("grpc.max_receive_message_length", gateway.max_request_bytes),
                # A call that waits for its turn can then send only 64 KiB. Probing would widen that to megabytes.
                ("grpc.http2.bdp_probe", 0),
                ("grpc.server_handshake_timeout_ms", 10_000),
                ("grpc.max_connection_idle_ms", 120_000),
                # By default a second gateway could share the port in silence, and get half of each trace.
                ("grpc.so_reuseport", 0),
            ]
        )
        for signal, service in _SERVICES.items():
            # On the wire this is a unary call. As a stream, the token is checked before the message is read.
            method = grpc.stream_unary_rpc_method_handler(partial(self._export, signal))  # type: ignore[arg-type,var-annotated,unused-ignore]
            self._server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service, {"Export": method})])

    async def start(self, address: str, key_and_certificate: tuple[bytes, bytes] | None) -> int:
        """Listen, and return the port."""
        try:
            if key_and_certificate is None:
                port = self._server.add_insecure_port(address)
            else:
                port = self._server.add_secure_port(address, grpc.ssl_server_credentials([key_and_certificate]))
        except RuntimeError:
            raise OSError(f"cannot listen on {address}") from None
        await self._server.start()
        return port

    async def stop(self) -> None:
        """Stop listening, and answer the requests that have been received."""
        await self._server.stop(GRACE_SECONDS)

    async def _export(
        self, signal: Signal, messages: AsyncIterator[bytes], context: grpc.aio.ServicerContext[bytes, bytes]
    ) -> bytes:
        # Iterating over `messages`, like `context.abort()`, leaves the request in a reference cycle, and so in memory.
        guarded = await self._receive(signal, context)
        answer = await self._gateway.answer(signal, PROTOBUF, guarded)
        if answer.status != 200:
            context.set_code(_CODES.get(answer.status, grpc.StatusCode.INVALID_ARGUMENT))
            context.set_details(answer.reason or _next_hops_refusal(answer.status))
            return b""
        return answer.body if answer.content_type == PROTOBUF else b""

    async def _receive(self, signal: Signal, context: grpc.aio.ServicerContext[bytes, bytes]) -> bytes | Answer:
        """Check a call's token and read its message. Return that guarded, or else the refusal."""
        metadata = {key: value for key, value in context.invocation_metadata() or ()}  # noqa: C416
        if not self._gateway.admits(str(metadata.get("authorization", ""))):
            return UNAUTHORIZED
        await self._wait_for_turn()
        upload = asyncio.ensure_future(context.read())
        self._uploads.append(upload)
        try:
            await asyncio.wait([upload], timeout=UPLOAD_SECONDS)
        finally:
            if upload in self._uploads:
                self._uploads.remove(upload)
            upload.cancel()
        if not upload.done() or upload.cancelled():
            return TOO_SLOW
        body = upload.result()
        if not isinstance(body, bytes):
            return Answer(413, f"the message is missing, or larger than {self._gateway.max_request_bytes} bytes")
        return self._gateway.guard(signal, PROTOBUF, body)

    async def _wait_for_turn(self) -> None:
        """Wait briefly for an upload to end, and else give up the oldest. So stalled clients keep nobody out."""
        deadline = time.monotonic() + _TURN_SECONDS
        while len(self._uploads) >= _MAX_UPLOADS:
            seconds = deadline - time.monotonic()
            if seconds > 0:
                await asyncio.wait(self._uploads, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            else:
                self._uploads.pop(0).cancel()


def _next_hops_refusal(status: int) -> str:
    if status == 413:
        # Only these words tell a client to split the request, and not to retry it.
        return "the request is too large for the next hop"
    return f"the next hop answered: HTTP {status}"
