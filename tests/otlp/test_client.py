import time
from email.utils import formatdate

import grpc
import pytest
from google.protobuf.any_pb2 import Any
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from agent_capture.otlp.client import Outcome, connect, read_http_reply
from agent_capture.otlp.encoding import LogData, PlainResource
from tests.support.receivers import PROTOCOLS, receiver

HELLO = [LogData("greeting", "hello", {}, PlainResource({}), 1, 5)]
ADVICE = RetryInfo(retry_delay={"seconds": 2, "nanos": 500_000_000})


@pytest.mark.parametrize("headers", [{}, {"X-Team": "ours"}])
@pytest.mark.parametrize("signal", ["", "LOGS_"])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_client_takes_nothing_from_the_standard_variables(protocol, signal, headers, monkeypatch):
    with receiver(protocol) as main, receiver(protocol) as own:
        standard = {"ENDPOINT": main.endpoint, "HEADERS": "authorization=main-secret", "INSECURE": "false"}
        files = dict.fromkeys(("CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY"), "/no/such/file")
        for name, value in (standard | files).items():
            monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{signal}{name}", value)
        assert connect(own.endpoint, protocol, headers).export(HELLO).outcome is Outcome.ACCEPTED
    (request,) = own.requests
    assert [log.body.string_value for log in own.logs()] == ["hello"]
    assert request.headers.get("x-team") == headers.get("X-Team")
    assert "main-secret" not in str(request.headers)
    assert main.requests == []


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_https_never_falls_back_to_plain_text(protocol):
    with receiver(protocol) as own:
        reply = connect(own.endpoint.replace("http:", "https:"), protocol).export(HELLO)
    assert (reply.outcome, own.requests) == (Outcome.RETRY, [])


@pytest.mark.parametrize(
    ("path", "expected"), [("", "/v1/logs"), ("/", "/v1/logs"), ("/v1/logs", "/v1/logs"), ("/a?b=c", "/a/v1/logs?b=c")]
)
def test_the_endpoint_is_a_base_url(path, expected):
    with receiver() as own:
        connect(own.endpoint + path).export(HELLO)
    assert [(each.path, each.headers["content-type"]) for each in own.requests] == [
        (expected, "application/x-protobuf")
    ]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_client_outlives_the_first_set_up_that_used_it(protocol):
    with receiver(protocol) as own:
        client = connect(own.endpoint, protocol)
        for _ in range(2):
            client.export(HELLO)
            client.close()
    assert len(own.logs()) == 2


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_a_redirect_is_not_followed(status):
    with receiver() as own, receiver() as elsewhere:
        own.refuse = lambda request: (status, {"Location": elsewhere.endpoint}, b"")
        reply = connect(own.endpoint).export(HELLO)
    assert (reply.outcome, reply.reason, elsewhere.requests) == (Outcome.REFUSED, f"HTTP {status}", [])


@pytest.mark.parametrize(
    ("status", "content_type", "body", "outcome", "rejected"),
    [
        (202, "text/plain", b"OK", Outcome.ACCEPTED, 0),
        (200, "text/html", b"", Outcome.ACCEPTED, 0),
        (200, "", b"\n\x09\x08\x02\x12\x05<nil>", Outcome.ACCEPTED, 2),
        (200, "", b"\n<!doctype html><title>Log in</title>" + b" " * 99, Outcome.REFUSED, 0),
        (200, "text/html", b"OK", Outcome.ACCEPTED, 0),
        (200, "text/html", b"\n<!doctype html>", Outcome.REFUSED, 0),
        (200, "Text/HTML", b"\xef\xbb\xbf<html>", Outcome.REFUSED, 0),
        (200, "", b"Please <a href=/login>log in</a>", Outcome.REFUSED, 0),
        (200, "application/json", b'{"partialSuccess": {"errorMessage": "<nil>"}}', Outcome.ACCEPTED, 0),
        (200, "application/json", b'{"partialSuccess": {"rejectedDataPoints": "3"}}', Outcome.ACCEPTED, 3),
        (200, "application/json", b'{"partial_success": {"rejected_log_records": 2}}', Outcome.ACCEPTED, 2),
        (200, "application/json", b'{"partialSuccess": 7}', Outcome.ACCEPTED, 0),
        (400, "text/plain", b"http: request body too large", Outcome.TOO_LARGE, 0),
        (400, "text/plain", b"bad", Outcome.REFUSED, 0),
        (413, "text/plain", b"", Outcome.TOO_LARGE, 0),
        (429, "text/plain", b"", Outcome.RETRY, 0),
        (500, "text/plain", b"", Outcome.REFUSED, 0),
    ],
)
def test_http_replies(status, content_type, body, outcome, rejected):
    reply = read_http_reply(status, {"content-type": content_type}, body)
    assert (reply.outcome, reply.rejected) == (outcome, rejected)


@pytest.mark.parametrize("length", range(115, 125))
def test_a_protobuf_reply_that_starts_like_json_is_read_as_protobuf(length):
    # Its first byte is a line feed, and at one length the second is a brace.
    reply = ExportTraceServiceResponse(partial_success={"rejected_spans": 4, "error_message": "x" * length})
    assert read_http_reply(200, {}, reply.SerializeToString()).rejected == 4


def test_retry_after_is_seconds_or_a_date():
    def seconds(header):
        return read_http_reply(503, {"retry-after": header}, b"").retry_after

    assert [seconds(header) for header in ("7", "0.5", "soon", "-1", "nan")] == [7, 0.5, None, None, None]
    assert 50 < seconds(formatdate(time.time() + 60, usegmt=True)) <= 60


def status_with_advice():
    detail = Any()
    detail.Pack(ADVICE)
    return Status(code=14, details=[detail]).SerializeToString()


@pytest.mark.parametrize(
    ("code", "trailers", "outcome", "retry_after"),
    [
        ("UNAVAILABLE", (), Outcome.RETRY, None),
        ("UNAVAILABLE", (("grpc-status-details-bin", status_with_advice()),), Outcome.RETRY, 2.5),
        ("RESOURCE_EXHAUSTED", (("google.rpc.retryinfo-bin", ADVICE.SerializeToString()),), Outcome.RETRY, 2.5),
        ("UNAUTHENTICATED", (), Outcome.REFUSED, None),
    ],
    ids=["plain", "advice in the status", "advice beside it", "refused"],
)
def test_grpc_errors(code, trailers, outcome, retry_after):
    with receiver("grpc") as own:
        own.refuse = lambda request: (getattr(grpc.StatusCode, code), "SECRET", trailers)
        reply = connect(own.endpoint, "grpc").export(HELLO)
    assert (reply.outcome, reply.reason, reply.retry_after) == (outcome, f"gRPC {code}", retry_after)


@pytest.mark.parametrize(
    ("code", "details", "outcome"),
    [
        ("RESOURCE_EXHAUSTED", "grpc: received message after decompression larger than max 4", Outcome.TOO_LARGE),
        ("RESOURCE_EXHAUSTED", "gRPC message exceeds maximum size 4: 5", Outcome.TOO_LARGE),
        ("OUT_OF_RANGE", "Error, decoded message length too large", Outcome.TOO_LARGE),
        ("RESOURCE_EXHAUSTED", "slow down", Outcome.RETRY),
    ],
)
def test_each_grpc_server_has_its_own_words_for_too_large(code, details, outcome):
    with receiver("grpc") as own:
        own.refuse = lambda request: (getattr(grpc.StatusCode, code), details, ())
        assert connect(own.endpoint, "grpc").export(HELLO).outcome is outcome


def test_the_environments_proxy_is_used_for_every_request(monkeypatch):
    with receiver() as proxy, receiver() as own:
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", proxy.endpoint)
        client = connect(own.endpoint)
        assert [client.export(HELLO).outcome for _ in range(2)] == [Outcome.ACCEPTED] * 2
    assert ([each.path for each in proxy.requests], own.requests) == ([f"{own.endpoint}/v1/logs"] * 2, [])


def test_credentials_in_netrc_are_sent_and_may_be_rotated(monkeypatch, tmp_path):
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    with receiver() as own:
        client = connect(own.endpoint)
        for password in "bc":
            (tmp_path / "netrc").write_text(f"machine 127.0.0.1 login a password {password}")
            client.export(HELLO)
    assert [each.headers["authorization"] for each in own.requests] == ["Basic YTpi", "Basic YTpj"]
