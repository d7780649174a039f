"""An OTLP/HTTP receiver of log records on loopback, in a process of its own so that its CPU is not counted."""

import http.client
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest


class Receiver:
    """It has the `count` and `keeping` of a `Sink`, and ends with the process that made it."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-m", __name__], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self._port = int(self._process.stdout.readline())
        self.url = f"http://127.0.0.1:{self._port}/v1/logs"

    @property
    def count(self) -> int:
        return int(self._ask("/count"))

    @contextmanager
    def keeping(self) -> Iterator[bytearray]:
        """The requests that arrive during the block, once it has ended."""
        kept = bytearray()
        self._ask("/keep")
        yield kept
        kept += self._ask("/kept")

    def _ask(self, path: str) -> bytes:
        with closing(http.client.HTTPConnection("127.0.0.1", self._port)) as connection:
            connection.request("GET", path)
            return connection.getresponse().read()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    count = 0
    kept: bytearray | None = None
    lock = threading.Lock()

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        resources = ExportLogsServiceRequest.FromString(body).resource_logs
        with self.lock:
            _Handler.count += sum(len(scope.log_records) for resource in resources for scope in resource.scope_logs)
            if _Handler.kept is not None:
                _Handler.kept += body
        self._answer(b"")

    def do_GET(self) -> None:
        answer = str(_Handler.count).encode()
        if self.path == "/keep":
            _Handler.kept = bytearray()
        elif self.path == "/kept":
            answer, _Handler.kept = bytes(_Handler.kept), None
        self._answer(answer)

    def _answer(self, body: bytes) -> None:
        self.send_response(200)
        self.send_header("content-type", "application/x-protobuf")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments: object) -> None:
        pass


def _serve() -> None:
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.server_port, flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    _serve()
