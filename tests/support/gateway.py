"""A gateway on loopback, in a thread of the test's process, and requests for it."""

import asyncio
import base64
import http.client
import json
import threading
from contextlib import AsyncExitStack
from dataclasses import replace
from typing import NamedTuple

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

JSON, PROTOBUF = "application/json", "application/x-protobuf"
_SIGNALS = {"resourceSpans": "traces", "resourceLogs": "logs", "resourceMetrics": "metrics"}
_MESSAGES = {"traces": TracesData, "logs": LogsData, "metrics": MetricsData}


class Response(NamedTuple):
    status: int
    headers: dict
    body: bytes


def signal_of(request):
    return next(signal for key, signal in _SIGNALS.items() if key in request)


def encoded(request, content_type=PROTOBUF):
    """The body for a request that is given as OTLP/JSON."""
    if content_type == JSON:
        return json.dumps(request).encode()
    message = ParseDict(_with_base64_ids(request), _MESSAGES[signal_of(request)](), ignore_unknown_fields=True)
    return message.SerializeToString()


def _with_base64_ids(value, key=""):
    if isinstance(value, dict):
        return {key: _with_base64_ids(item, key) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_with_base64_ids(item) for item in value]
    return base64.b64encode(bytes.fromhex(value)).decode() if key in ("traceId", "spanId", "parentSpanId") else value


def fetch(port, path, body=None, headers=None):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request("GET" if body is None else "POST", path, body, headers or {})
        response = connection.getresponse()
        return Response(response.status, {k.lower(): v for k, v in response.getheaders()}, response.read())
    finally:
        connection.close()


def metrics_at(port, token=""):
    lines = fetch(port, "/metrics", headers={"authorization": f"Bearer {token}"}).body.decode().splitlines()
    return {name.removeprefix("agent_capture_"): int(value) for name, value in map(str.split, lines)}


class RunningGateway:
    """Leaving the block drains it. `flags` are settings, spelt as on the command line."""

    def __init__(self, forward, flags=None, *, grpc=False, **options):
        from agent_capture.otlp.client import connect
        from agent_capture.otlp.gateway.gateway import GatewayOptions
        from agent_capture.settings import resolve_flags

        defaults = {"token": None, "quiet_seconds": 600, "passed_services": (), "max_request_bytes": 1 << 20}
        self._options = GatewayOptions(forward, {}, **defaults | options)
        self._settings = replace(resolve_flags(flags or {}, {}), record_exporter=connect(forward))
        self._with_grpc = grpc
        self._stack = AsyncExitStack()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result(60)
        return self

    def __exit__(self, *exception):
        asyncio.run_coroutine_threadsafe(self._stack.aclose(), self._loop).result(60)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def post(self, signal, body, content_type=PROTOBUF, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return fetch(self.port, f"/v1/{signal}", body, {"content-type": content_type, **headers})

    def send(self, request, content_type=PROTOBUF, **headers):
        return self.post(signal_of(request), encoded(request, content_type), content_type, **headers)

    def metrics(self):
        return metrics_at(self.port)

    async def _start(self):
        from agent_capture.otlp.gateway.gateway import Gateway
        from agent_capture.otlp.gateway.grpc_listener import GrpcListener
        from agent_capture.otlp.gateway.http_listener import HttpListener

        gateway = Gateway(self._settings, self._options)
        self._stack.push_async_callback(gateway.drain)
        listener = HttpListener(gateway)
        self.port = await listener.start("127.0.0.1", 0, None)
        self._stack.push_async_callback(listener.stop)
        if self._with_grpc:
            grpc_listener = GrpcListener(gateway)
            self.grpc_port = await grpc_listener.start("127.0.0.1:0", None)
            self._stack.push_async_callback(grpc_listener.stop)
