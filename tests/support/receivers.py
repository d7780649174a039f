"""OTLP receivers on loopback, over HTTP and gRPC, that keep what they are sent.

with receiver("grpc") as backend:
    ...  # export to backend.endpoint
    assert backend.records() and b"secret" not in backend.raw()
"""

import gzip
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from agent_capture.core.record import RECORD_EVENT_NAME, CaptureRecord

PROTOCOLS = ("http/protobuf", "grpc")


class Request(NamedTuple):
    path: str
    """The URL's path, or the gRPC method."""
    headers: dict
    """With names in lower case."""
    body: bytes
    """Decompressed."""
    peer: object = None
    """Tells one connection from another."""


def plain(value):
    """The Python value of an OTLP `AnyValue`."""
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [plain(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return attributes(value.kvlist_value.values)
    return getattr(value, kind) if kind else None


def attributes(pairs):
    return {pair.key: plain(pair.value) for pair in pairs}


class Receiver:
    """Set `refuse` to a function of a request. If that returns an answer, the request is put in `refused`, not taken.

    Over HTTP an answer is `(status, headers, body)`. Over gRPC it is a reply's bytes, or `(code, details, trailers)`.
    """

    endpoint: str

    def __init__(self):
        self.requests = []
        self.refused = []
        self.refuse = lambda request: None

    def take(self, request):
        answer = self.refuse(request)
        (self.requests if answer is None else self.refused).append(request)
        return answer

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def raw(self):
        """Every byte of every body, for leak checks."""
        return b"".join(request.body for request in self.requests)

    def logs(self):
        """Protobuf `LogRecord`s."""
        groups = (group for batch in self._decoded("logs", ExportLogsServiceRequest) for group in batch.resource_logs)
        return [log for group in groups for scope in group.scope_logs for log in scope.log_records]

    def spans(self):
        """Protobuf `Span`s."""
        batches = self._decoded("trace", ExportTraceServiceRequest)
        groups = (group for batch in batches for group in batch.resource_spans)
        return [span for group in groups for scope in group.scope_spans for span in scope.spans]

    def records(self):
        return [CaptureRecord.from_log_body(plain(x.body)) for x in self.logs() if x.event_name == RECORD_EVENT_NAME]

    def wait_for(self, condition, timeout=10):
        """Wait until `condition(self)` holds."""
        deadline = time.monotonic() + timeout
        while not condition(self):
            assert time.monotonic() < deadline, f"still waiting after {len(self.requests)} requests"
            time.sleep(0.01)

    def _decoded(self, signal, message):
        return [message.FromString(request.body) for request in list(self.requests) if signal in request.path]


class HttpReceiver(Receiver):
    """Answers a POST to any path with `status`. `tls` is a server-side `ssl.SSLContext`."""

    def __init__(self, status=200, tls=None, keep_alive=False):
        super().__init__()
        self.keep_alive = keep_alive
        self.status = status
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.receiver = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.endpoint = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        # Persistent connections only where a test asks: they would outlive `close`.
        if self.server.receiver.keep_alive:
            self.protocol_version, self.close_connection = "HTTP/1.1", False
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        decompress = {"gzip": gzip.decompress, "deflate": zlib.decompress}.get(headers.get("content-encoding"), bytes)
        answer = self.server.receiver.take(Request(self.path, headers, decompress(body), self.client_address))
        status, reply_headers, reply = answer or (self.server.receiver.status, {}, b"")
        self.send_response(status)
        for name, value in {"Content-Type": "application/x-protobuf", **reply_headers}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *arguments):
        pass


class GrpcReceiver(Receiver):
    """Accepts any unary call, up to gRPC's default of 4 MiB."""

    def __init__(self):
        import grpc

        super().__init__()
        take = self.take

        class Handler(grpc.GenericRpcHandler):
            def service(self, call):
                def export(body, context):
                    answer = take(Request(call.method, dict(call.invocation_metadata), body, context.peer()))
                    if isinstance(answer, tuple):
                        code, details, trailers = answer
                        context.set_trailing_metadata(trailers)
                        context.abort(code, details)
                    return answer or b""

                return grpc.unary_unary_rpc_method_handler(export)

        self._server = grpc.server(ThreadPoolExecutor(2), handlers=[Handler()])
        self.endpoint = f"http://127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        self._server.start()

    def close(self):
        self._server.stop(None).wait()


def receiver(protocol="http/protobuf"):
    return GrpcReceiver() if protocol == "grpc" else HttpReceiver()
