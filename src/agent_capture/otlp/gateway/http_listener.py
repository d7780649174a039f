"""OTLP over HTTP, and the gateway's health and metrics."""

from __future__ import annotations

import asyncio
import gzip
import logging
import os
import ssl
import zlib
from io import BytesIO
from typing import cast

import msgspec
from aiohttp import StreamReader, web
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped,unused-ignore]

from agent_capture.otlp.gateway.export_requests import JSON, PROTOBUF, Signal
from agent_capture.otlp.gateway.gateway import (
    BUSY,
    GRACE_SECONDS,
    REQUEST_BYTES,
    TOO_SLOW,
    UNAUTHORIZED,
    UPLOAD_SECONDS,
    Answer,
    Gateway,
    unavailable,
)

_HANDSHAKE_SECONDS = 10.0
_MAX_IDLE_CONNECTIONS = 1024
_MAX_HEADERS = 40
_MAX_HEADER_BYTES = 4096

# aiohttp's complaints about a bad request quote it, headers and all.
_silent = logging.Logger("agent_capture.gateway.http", logging.CRITICAL + 1)


class _RefusedError(Exception):
    """Ends a request early."""

    def __init__(self, answer: Answer) -> None:
        self.answer = answer


class HttpListener:
    """Serves `/v1/traces`, `/v1/logs`, `/v1/metrics`, `/healthz` and `/metrics`."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._uploads: dict[StreamReader, int] = {}
        """The bodies that are being received, oldest first, and the bytes that each holds."""
        self._serving: set[web.RequestHandler] = set()
        """The connections that have an export request in progress."""
        self._max_idle = _MAX_IDLE_CONNECTIONS
        if hasattr(os, "sysconf"):
            self._max_idle = min(self._max_idle, os.sysconf("SC_OPEN_MAX") // 4)
        self._server: asyncio.Server | None = None
        gateway.give_up_oldest_upload = self._give_up_oldest
        application = web.Application()
        application.router.add_post("/v1/{signal:traces|logs|metrics}", self._export)
        application.router.add_get("/healthz", self._health)
        application.router.add_get("/metrics", self._metrics)
        self._runner = web.AppRunner(
            application,
            access_log=None,
            logger=_silent,
            auto_decompress=False,
            shutdown_timeout=GRACE_SECONDS,
            max_headers=_MAX_HEADERS,
            max_field_size=_MAX_HEADER_BYTES,
            max_line_size=_MAX_HEADER_BYTES,
        )

    async def start(self, host: str, port: int, tls: ssl.SSLContext | None) -> int:
        """Listen, and return the port."""
        await self._runner.setup()
        self._server = await asyncio.get_running_loop().create_server(
            self._accept, host, port, ssl=tls, ssl_handshake_timeout=_HANDSHAKE_SECONDS if tls else None
        )
        return int(self._server.sockets[0].getsockname()[1])

    async def stop(self) -> None:
        """Stop listening, and answer the requests that have been received."""
        if self._server is not None:
            self._server.close()
        for stream in list(self._uploads):
            self._give_up(stream, unavailable("the gateway is shutting down"))
        await self._runner.cleanup()

    def _accept(self) -> web.RequestHandler:
        """Take a new connection, and close the oldest idle ones. Silent clients must not use up the open files."""
        server = cast(web.Server, self._runner.server)
        connections = server.connections
        if len(connections) > self._max_idle:
            idle = [each for each in connections if each.connected and each not in self._serving]
            for connection in idle[: -self._max_idle]:
                connection.force_close()
        return server()

    async def _health(self, request: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def _metrics(self, request: web.Request) -> web.Response:
        """Answer in Prometheus's text format."""
        if not self._gateway.admits(request.headers.get("authorization", "")):
            return web.Response(status=401)
        lines = []
        for name, labels, value in self._gateway.metrics():
            pairs = ",".join(f'{key}="{label}"' for key, label in labels.items())
            lines.append(f"agent_capture_{name}{{{pairs}}} {value}\n".replace("{}", ""))
        return web.Response(text="".join(lines))

    async def _export(self, request: web.Request) -> web.Response:
        self._serving.add(request.protocol)
        try:
            return await self._answer(request)
        finally:
            self._serving.discard(request.protocol)

    async def _answer(self, request: web.Request) -> web.Response:
        signal = cast(Signal, request.match_info["signal"])
        content_type = JSON if request.content_type == JSON else PROTOBUF
        try:
            self._check_headers(request)
            # The original body has no name here, so that it is freed before the wait for the next hop.
            guarded = self._gateway.guard(signal, content_type, await self._read_body(request))
        except _RefusedError as refused:
            guarded = refused.answer
        answer = await self._gateway.answer(signal, content_type, guarded)
        return _response(answer, content_type)

    def _check_headers(self, request: web.Request) -> None:
        if not self._gateway.admits(request.headers.get("authorization", "")):
            raise _RefusedError(UNAUTHORIZED)
        if request.content_type not in (JSON, PROTOBUF, "application/protobuf"):
            raise _RefusedError(Answer(415, f"the content type must be {PROTOBUF} or {JSON}"))
        self._check_size(request.content_length or 0)

    def _check_size(self, size: int) -> None:
        if size > self._gateway.max_request_bytes:
            raise _RefusedError(Answer(413, f"the request is larger than {self._gateway.max_request_bytes} bytes"))

    async def _read_body(self, request: web.Request) -> bytes:
        body = await self._receive(request)
        encoding = request.headers.get("content-encoding", "").lower()
        if encoding not in ("", "identity"):
            body = _decompressed(body, encoding, self._gateway.max_request_bytes + 1)
            self._check_size(len(body))
        return body

    async def _receive(self, request: web.Request) -> bytes:
        """Read a body. It is charged for the bytes that have come, and not for those that it announces."""
        stream = request.content
        header_bytes = sum(len(name) + len(value) for name, value in request.raw_headers)
        deadline = asyncio.get_running_loop().call_later(UPLOAD_SECONDS, self._give_up, stream, TOO_SLOW)
        chunks: list[bytes] = []
        size = 0
        self._uploads[stream] = 0
        try:
            # aiohttp keeps the headers both as bytes and as text.
            self._charge(stream, max(REQUEST_BYTES, 2 * header_bytes))
            async for chunk in stream.iter_any():
                size += len(chunk)
                self._check_size(size)
                self._charge(stream, len(chunk))
                chunks.append(chunk)
            return b"".join(chunks)
        except (OSError, web.RequestPayloadError):
            raise _RefusedError(Answer(400, "the request's body is cut short or damaged")) from None
        finally:
            chunks.clear()
            deadline.cancel()
            self._gateway.in_progress.release(self._uploads.pop(stream, 0))

    def _charge(self, stream: StreamReader, size: int) -> None:
        """Count an upload's bytes against the quota, and give up the oldest uploads until they fit.

        So stalled clients cannot keep out one that sends.
        """
        while stream in self._uploads:
            if self._gateway.in_progress.take(size):
                self._uploads[stream] += size
                return
            self._give_up_oldest()
        raise _RefusedError(BUSY)

    def _give_up_oldest(self) -> bool:
        if not self._uploads:
            return False
        self._give_up(next(iter(self._uploads)), BUSY)
        return True

    def _give_up(self, stream: StreamReader, answer: Answer) -> None:
        self._gateway.in_progress.release(self._uploads.pop(stream, 0))
        stream.set_exception(_RefusedError(answer))


def _decompressed(body: bytes, encoding: str, max_size: int) -> bytes:
    """Decompress a body, up to its first `max_size` bytes."""
    try:
        if encoding == "gzip":
            return gzip.GzipFile(fileobj=BytesIO(body)).read(max_size)
        if encoding == "deflate":
            decompressor = zlib.decompressobj()
            data = decompressor.decompress(body, max_size)
            if len(data) < max_size and not decompressor.eof:
                raise EOFError
            return data
    except (OSError, EOFError, zlib.error):
        raise _RefusedError(Answer(400, f"the {encoding} data is cut short or damaged")) from None
    raise _RefusedError(Answer(415, "the content encoding must be gzip, deflate or none"))


def _response(answer: Answer, content_type: str) -> web.Response:
    """Return an answer as an HTTP response."""
    # OTLP answers in the request's encoding, and says why it refuses in a `Status` message.
    body = answer.body
    if answer.reason and content_type == JSON:
        body = msgspec.json.encode({"message": answer.reason})
    elif answer.reason:
        body = Status(message=answer.reason).SerializeToString()
    elif answer.status != 200 or (body and answer.content_type in (JSON, PROTOBUF)):
        content_type = answer.content_type
    else:
        body = b"{}" if content_type == JSON else b""
    headers = {"content-type": content_type}
    if answer.retry_after:
        headers["retry-after"] = str(answer.retry_after)
    return web.Response(status=answer.status, body=body, headers=headers)
