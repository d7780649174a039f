"""`send`, against receivers on loopback."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import grpc
import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse

from tests.cli.samples import logs, record, record_log, write
from tests.support.receivers import PROTOCOLS, HttpReceiver, attributes, receiver

PARTIAL = ExportLogsServiceResponse(partial_success={"rejected_log_records": 1, "error_message": "SECRET"})
WARNING = ExportLogsServiceResponse(partial_success={"error_message": "slow down"})


@contextmanager
def replying(protocol, body, content_type="application/x-protobuf", status=200):
    """A receiver that gives one answer to everything. Yields its address."""
    if protocol == "grpc":

        def answer(request, context):
            return body if status == 200 else context.abort(status, "SECRET")

        export = {"Export": grpc.unary_unary_rpc_method_handler(answer)}
        service = grpc.method_handlers_generic_handler("opentelemetry.proto.collector.logs.v1.LogsService", export)
        server = grpc.server(ThreadPoolExecutor(1), handlers=[service])
        port, stop = server.add_insecure_port("127.0.0.1:0"), lambda: server.stop(None).wait()
        server.start()
    else:

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                self.rfile.read(int(self.headers.get("content-length", 0)))
                self.send_response(status if self.command == "POST" else 200)
                self.send_header("Content-Type", content_type)
                self.send_header("Location", "/login")
                self.end_headers()
                self.wfile.write(body)

            do_GET = do_POST

            def log_message(self, *arguments):
                pass

        server = HTTPServer(("127.0.0.1", 0), Handler)
        port, stop = server.server_port, lambda: (server.shutdown(), server.server_close())
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield f"http://127.0.0.1:{port}"
    finally:
        stop()


@pytest.fixture
def source(cli):
    return write("f", record("a"), record("b", status="failed"), record("a"))


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_records_arrive_once_with_their_ids_times_and_trace(cli, source, protocol, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-main=other-backend")
    with receiver(protocol) as backend:
        result = cli("send", source, "--endpoint", backend.endpoint, "--protocol", protocol, "--header", "x-key=k")
    assert result == (0, "", "Sent 2 records.\n")
    assert [each.to_json() for each in backend.records()] == [record("a"), record("b", status="failed")]
    first = backend.logs()[0]
    assert attributes(first.attributes)["log.record.uid"] == "a"
    assert (first.trace_id.hex(), first.time_unix_nano) == ("ab" * 16, 1_799_582_400 * 10**9)
    assert backend.requests[0].headers["x-key"] == "k" and "x-main" not in backend.requests[0].headers


def test_any_time_that_can_be_listed_can_be_sent(cli):
    times = ["2027-01-10t12:00:00z", "2027-01-10T13:00:00.000000000+0100", "9999-01-01T00:00:00Z"]
    write("f", *(record(time, capturedAt=time) for time in times))
    with receiver() as backend:
        assert cli("send", "f", "--endpoint", backend.endpoint).code == 0
    assert [log.time_unix_nano for log in backend.logs()] == [1_799_582_400 * 10**9] * 2 + [2**63 - 1]


def test_an_invocation_id_that_names_no_span_is_sent_without_one(cli):
    ids = ["run-7", "+" + "1" * 31 + "--" + "1" * 15]
    write("f", *(record(each, invocationId=each) for each in ids))
    with receiver() as backend:
        assert cli("send", "f", "--endpoint", backend.endpoint).code == 0
    assert [(log.trace_id, log.span_id) for log in backend.logs()] == [(b"", b"")] * 2


def test_the_collectors_output_keeps_its_service_and_measures(cli):
    write("f", logs(record_log(record(), {"gen_ai.usage.input_tokens": 22}), service="checkout"))
    with receiver() as backend:
        cli("send", "f", "--endpoint", backend.endpoint)
    assert attributes(backend.logs()[0].attributes)["gen_ai.usage.input_tokens"] == 22
    assert b"checkout" in backend.raw()


def test_large_records_fit_a_grpc_receiver(cli):
    write("f", *(record(str(number), inputText="x" * 1_100_000) for number in range(5)))
    with receiver("grpc") as backend:
        result = cli("send", "f", "--endpoint", backend.endpoint, "--protocol", "grpc")
    assert (result.code, len(backend.records())) == (0, 5)
    assert "Cut 5 records" in result.err


def test_the_record_endpoint_comes_before_the_standard_one(cli, source, monkeypatch):
    with receiver() as main, receiver() as own:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", main.endpoint)
        monkeypatch.setenv("OTEL_AGENT_CAPTURE_RULE", "not_installed:rule")
        assert cli("send", source, "--status", "failed").code == 0
        monkeypatch.setenv("OTEL_AGENT_CAPTURE_RECORD_ENDPOINT", own.endpoint)
        assert cli("send", source).code == 0
        monkeypatch.setenv("OTEL_AGENT_CAPTURE_RECORD_ENDPOINT", "a typo")
        cli("send", source).assert_refused("OTEL_AGENT_CAPTURE_RECORD_ENDPOINT must be a URL")
    assert (len(main.records()), len(own.records())) == (1, 2)


def test_it_needs_a_destination(cli, source):
    cli("send", source).assert_refused("no destination")
    cli("send", source, "--endpoint", "collector").assert_refused("--endpoint must be a URL")
    cli("send", source, "--header", "a=b").assert_refused("need --endpoint")


def test_it_stops_at_the_first_refused_batch(cli):
    write("f", *(record(str(number)) for number in range(600)))
    with HttpReceiver(status=401) as backend:
        cli("send", "f", "--endpoint", backend.endpoint).assert_refused("(HTTP 401); stopped after 0", code=1)
    assert len(backend.requests) == 1


def test_a_grpc_error_is_named_by_its_code(cli, source):
    with replying("grpc", b"", status=grpc.StatusCode.UNAUTHENTICATED) as endpoint:
        result = cli("send", source, "--endpoint", endpoint, "--protocol", "grpc")
    result.assert_refused("(gRPC UNAUTHENTICATED)", code=1)


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("prefix", ["OTEL_EXPORTER_OTLP_", "OTEL_AGENT_CAPTURE_RECORD_"])
def test_a_partial_success_is_a_failure(cli, source, protocol, prefix, monkeypatch):
    with replying(protocol, PARTIAL.SerializeToString()) as endpoint:
        monkeypatch.setenv(f"{prefix}ENDPOINT", endpoint)
        monkeypatch.setenv(f"{prefix}PROTOCOL", protocol)
        assert cli("send", source) == (1, "", "error: the receiver rejected 1 of 2 records\n")


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        ((WARNING.SerializeToString(),), 0),
        ((b'{"partialSuccess": {}}', "application/json"), 0),
        ((b'{"partialSuccess": {"rejectedLogRecords": "2"}}', "application/json"), 1),
        ((b"<!doctype html><title>Log in</title>", "text/html"), 1),
        ((b"", "text/plain", 302), 1),
    ],
    ids=["warning", "json", "json rejection", "web page", "redirect"],
)
def test_other_replies(cli, source, reply, code):
    with replying("http/protobuf", *reply) as endpoint:
        assert cli("send", source, "--endpoint", endpoint).code == code
