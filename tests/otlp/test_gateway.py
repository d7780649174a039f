"""The gateway from socket to socket: what is forwarded, what is answered, and bad input."""

import gc
import gzip
import json
import logging
import socket
import threading
import tracemalloc
import zlib
from contextlib import ExitStack

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from agent_capture.guard.guard import Guard
from agent_capture.otlp import protobuf_messages
from agent_capture.otlp.client import Outcome, connect
from agent_capture.otlp.encoding import LogData, PlainResource
from agent_capture.otlp.gateway import export_requests, grpc_listener, http_listener
from tests.cli.samples import agent, log, logs, pairs, record, record_log, span, tool, traces
from tests.support.gateway import JSON, PROTOBUF, RunningGateway, encoded, fetch
from tests.support.receivers import HttpReceiver, attributes

ENCODINGS = pytest.mark.parametrize("content_type", [PROTOBUF, JSON])
EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
EXPORT_LOGS = "/opentelemetry.proto.collector.logs.v1.LogsService/Export"
CHAT = {"gen_ai.operation.name": "chat"}
RUN = traces(tool(2, parent=1, result="SECRET"), agent(1, "SECRET"))


@pytest.fixture(scope="module")
def servers():
    with HttpReceiver() as backend:
        with RunningGateway(backend.endpoint, {"sample_rate": "0"}, grpc=True, passed_services=("db",)) as gateway:
            yield gateway, backend


@pytest.fixture
def gateway(servers):
    return servers[0]


@pytest.fixture
def backend(servers):
    backend = servers[1]
    backend.requests.clear()
    backend.refuse = lambda request: None
    return backend


def export_by_grpc(gateway, body, metadata=(), method=EXPORT):
    with grpc.insecure_channel(f"127.0.0.1:{gateway.grpc_port}", [("grpc.enable_http_proxy", 0)]) as channel:
        try:
            return channel.unary_unary(method)(body, 60, metadata)
        except grpc.RpcError as error:
            return error.code().name


def test_a_span_keeps_all_but_its_payload(gateway, backend):
    fields = {"kind": 3, "flags": 257, "traceState": "a=b", "droppedEventsCount": 2, "status": {"code": 1}}
    kept = CHAT | {"gen_ai.usage.input_tokens": 7, "gen_ai.response.finish_reasons": ["stop"]}
    guarded = traces(span(1, "chat", kept, **fields))
    request = traces(span(1, "chat", {"gen_ai.input.messages": "SECRET", **kept, "note": "SECRET"}, **fields))
    assert gateway.send(request).status == 200
    assert gateway.send(request, JSON).body == b"{}"
    first, as_json = backend.requests
    assert first.body == encoded(guarded)
    assert encoded(json.loads(as_json.body)) == encoded(guarded)


def test_an_integer_that_otlp_cannot_hold_is_forwarded_as_a_double(gateway, backend):
    assert gateway.send(traces(span(1, "lookup", {"hash": 2**70})), JSON).status == 200
    assert b'{"key":"hash","value":{"doubleValue":"%d"}}' % 2**70 in backend.requests[0].body


@ENCODINGS
@pytest.mark.parametrize(
    "request_",
    [
        RUN,
        traces(span(1, "chat about a SECRET thing", CHAT)),
        traces(span(1, "GET", {"url.full": "https://example.com/?q=SECRET"}, status={"code": 2, "message": "SECRET"})),
        traces(span(1, "chat", CHAT, events=[{"name": "a SECRET", "attributes": pairs({"text": "SECRET"})}])),
        traces(span(1, "chat", CHAT, links=[{"attributes": pairs({"why": "SECRET"})}])),
        traces(span(1, "chat", CHAT, futureField="SECRET")),
        traces(span(1, "GET", {}) | {"attributes": pairs({"a": "SECRET", "b": "SECRET"}) + pairs({"a": 1})}),
        traces(span(1, "GET", {}, events=[{"name": "e", "attributes": pairs({"a": "SECRET"}) + pairs({"a": 1})}])),
        traces(agent(1, "SECRET"), service="db"),
        logs(log({"content": "SECRET"}, eventName="gen_ai.user.message"), service="db"),
        logs(log({"said": ["failed: no SECRET for you", 1]}, {"exception.message": "no SECRET for you"})),
    ],
)
def test_no_payload_reaches_the_next_hop(gateway, backend, request_, content_type):
    assert gateway.send(request_, content_type).status == 200
    assert len(backend.requests) == 1 and b"SECRET" not in backend.raw()


def test_a_protobuf_field_that_we_do_not_know_is_not_forwarded(gateway, backend):
    assert gateway.post("traces", encoded(RUN) + b"\xfa\x01\x06SECRET").status == 200
    assert len(backend.spans()) == 2 and b"SECRET" not in backend.raw()


def test_agent_spans_are_marked_once(gateway, backend):
    gateway.send(RUN)
    gateway.post("traces", backend.requests[0].body)
    assert backend.requests[0].body == backend.requests[1].body
    assert [attributes(each.attributes).get("agent_capture.guarded") for each in backend.spans()[:2]] == [None, True]


@pytest.mark.parametrize(
    "request_",
    [
        {"resourceMetrics": [{"scopeMetrics": [{"metrics": [{"name": "up", "gauge": {}}]}]}]},
        logs(record_log(record(), {"gen_ai.agent.name": "support"}), scope="agent_capture"),
        logs(log("Order 7 was shipped", {"order": "7"})),
        traces(span(1, "SELECT", {"db.query.text": "SELECT 'a'"}, status={"code": 2, "message": "no"}), service="db"),
    ],
    ids=["metrics", "a record", "an ordinary log", "a passed service"],
)
def test_what_passes_unchanged(gateway, backend, request_):
    assert [gateway.send(request_, content_type).status for content_type in (PROTOBUF, JSON)] == [200, 200]
    as_protobuf, as_json = backend.requests
    assert as_protobuf.body == encoded(json.loads(as_json.body)) == encoded(request_)


@ENCODINGS
def test_a_fault_in_the_guard_costs_the_text_and_not_the_span(gateway, backend, monkeypatch, content_type):
    monkeypatch.setattr(Guard, "edit_span", lambda *arguments: 1 / 0)
    assert gateway.send(traces(agent(1, "SECRET", name="SECRET")), content_type).status == 200
    assert b"span" in backend.raw() and b"SECRET" not in backend.raw()


@pytest.mark.parametrize(
    ("content_type", "bad"), [(PROTOBUF, b"\xff\xfe\xfd\xfc\xfb\xfa"), (JSON, b"\xff"), (JSON, rb"\ud83d")]
)
def test_one_bad_string_does_not_cost_its_batch(gateway, backend, content_type, bad):
    body = encoded(
        traces(span(1, "chat", CHAT | {"gen_ai.request.model": "m-BROKEN"}), agent(2, "SECRET")), content_type
    )
    assert gateway.post("traces", body.replace(b"BROKEN", bad), content_type).status == 200
    assert b"m-\xef\xbf\xbd" in backend.raw() and b"invoke_agent" in backend.raw() and b"SECRET" not in backend.raw()


@pytest.mark.parametrize(
    ("status", "body", "content_type", "encoding"),
    [
        (400, b"\x0a\xffSECRET", PROTOBUF, ""),
        (400, encoded(RUN)[:-3], PROTOBUF, ""),
        (400, b'{"resourceSpans": "SECRET"}', JSON, ""),
        (400, b'{"resource_spans": ["SECRET"]}', JSON, ""),
        (400, encoded(traces(agent(1) | {"spanId": "SECRET"}), JSON), JSON, ""),
        (400, b"[" * 100_000, JSON, ""),
        (400, gzip.compress(encoded(RUN))[:-9], PROTOBUF, "gzip"),
        (400, zlib.compress(encoded(RUN))[:-9], PROTOBUF, "deflate"),
        (413, gzip.compress(bytes(2 << 20)), PROTOBUF, "gzip"),
        (413, zlib.compress(bytes(2 << 20)), PROTOBUF, "deflate"),
        (415, b"SECRET", "text/plain", ""),
        (415, b"SECRET", PROTOBUF, "br"),
    ],
    ids=lambda value: "body" if isinstance(value, bytes) else None,
)
def test_a_bad_request_is_refused_and_not_forwarded(gateway, backend, status, body, content_type, encoding):
    response = gateway.post("traces", body, content_type, content_encoding=encoding)
    assert (response.status, backend.requests) == (status, [])
    assert response.body and b"SECRET" not in response.body


def test_a_request_that_is_too_large_is_refused_before_its_body(gateway):
    assert gateway.post("traces", b"", content_length=str(1 << 40)).status == 413
    assert gateway.post("traces", iter([bytes(600_000)] * 2)).status == 413
    assert export_by_grpc(gateway, bytes(2 << 20)) == "RESOURCE_EXHAUSTED"


@ENCODINGS
@pytest.mark.parametrize("safe_to_parse", [0, 1 << 20])
@pytest.mark.parametrize(
    "nest",
    [
        lambda items: {"resourceLogs": items},
        lambda items: {"resourceLogs": [{"scopeLogs": items}]},
        lambda items: {"resourceLogs": [{"schemaUrl": "a", "scopeLogs": [{"logRecords": [each]} for each in items]}]},
        lambda items: {"resourceLogs": [{"scopeLogs": [{"logRecords": items[:9]}, {"logRecords": items[9:]}]}]},
    ],
    ids=["resources", "scopes", "one to a scope", "log records"],
)
def test_the_limit_on_items(gateway, backend, monkeypatch, nest, safe_to_parse, content_type):
    monkeypatch.setattr(export_requests, "_SAFE_TO_PARSE_BYTES", safe_to_parse)
    monkeypatch.setattr(export_requests, "MAX_ITEMS", 200)
    statuses = [gateway.send(nest([{}] * count), content_type).status for count in (200, 201)]
    assert (statuses, len(backend.requests)) == ([200, 413], 1)


@ENCODINGS
@pytest.mark.parametrize("part", ["attributes", "events", "links"])
def test_the_limit_on_parts_of_items(gateway, backend, monkeypatch, part, content_type):
    monkeypatch.setattr(export_requests, "MAX_PARTS", 200)
    requests = [traces(*(span(number, "GET", {}) | {part: [{}] * count} for number in (1, 2))) for count in (100, 101)]
    assert [gateway.send(request, content_type).status for request in requests] == [200, 413]


@pytest.mark.parametrize("before", [b"", b"\x78\x81\x01", b"\x7d1234", b"\x7912345678", b"\x7b\x7c"])
def test_a_flood_of_empty_spans_is_refused_unparsed_behind_any_unknown_field(gateway, backend, monkeypatch, before):
    monkeypatch.setattr(export_requests, "_SAFE_TO_PARSE_BYTES", 0)
    monkeypatch.setattr(protobuf_messages, "parse", None)
    body = before + b"\x0a\xc4\xcf\x24" + b"\x12\xc0\xcf\x24" + b"\x12\x00" * 300_000
    assert gateway.post("traces", body).status == 413
    assert export_by_grpc(gateway, body) == "RESOURCE_EXHAUSTED"
    assert not backend.requests


def test_compressed_and_chunked_bodies(gateway, backend):
    body = encoded(RUN)
    gateway.post("traces", gzip.compress(body), content_encoding="gzip")
    gateway.post("traces", zlib.compress(body), content_encoding="deflate")
    gateway.post("traces", iter([body[:9], body[9:]]))
    assert export_by_grpc(gateway, body) == b""
    assert len(backend.spans()) == 8 and len({request.body for request in backend.requests}) == 1


@pytest.mark.parametrize(
    ("theirs", "ours", "code"),
    [
        *((status, 503, "UNAVAILABLE") for status in (302, 429, 500, 502, 503)),
        (400, 400, "INVALID_ARGUMENT"),
        (401, 401, "UNAUTHENTICATED"),
        (413, 413, "RESOURCE_EXHAUSTED"),
    ],
)
def test_the_next_hops_failure_is_passed_back(gateway, backend, theirs, ours, code):
    backend.refuse = lambda request: (theirs, {"Retry-After": "7", "Location": backend.endpoint}, b"why")
    response = gateway.send(RUN)
    assert (response.status, response.body == b"why") == (ours, ours != 503)
    assert "location" not in response.headers
    assert (response.headers.get("retry-after") == "7") == (theirs in (429, 502, 503))
    assert export_by_grpc(gateway, encoded(RUN)) == code


def test_a_partial_success_is_passed_back(gateway, backend):
    reply = ExportTraceServiceResponse(partial_success={"rejected_spans": 1}).SerializeToString()
    backend.refuse = lambda request: (200, {}, reply)
    assert gateway.send(RUN).body == export_by_grpc(gateway, encoded(RUN)) == reply


def test_a_next_hop_that_is_down():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with RunningGateway(f"http://127.0.0.1:{unused.getsockname()[1]}", {"sample_rate": "0"}) as gateway:
            assert gateway.send(RUN).status == 503
            assert gateway.metrics()['requests_total{signal="traces",status="503"}'] == 1


def test_the_token(backend, caplog):
    caplog.set_level(logging.DEBUG)
    with RunningGateway(backend.endpoint, grpc=True, token="SECRET") as gateway:
        for wrong in ("", "Bearer", "Bearer SECRET2", "Basic SECRET", "Bearer é"):
            assert gateway.send(RUN, authorization=wrong).status == 401
        assert export_by_grpc(gateway, encoded(RUN)) == "UNAUTHENTICATED"
        assert (fetch(gateway.port, "/metrics").status, fetch(gateway.port, "/healthz").status) == (401, 200)
        assert not backend.requests
        assert gateway.send(RUN, authorization="Bearer SECRET").status == 200
        assert export_by_grpc(gateway, encoded(RUN), [("authorization", "Bearer SECRET")]) == b""
        with socket.create_connection(("127.0.0.1", gateway.port)) as client:
            client.sendall(b"POST /v1/traces HTTP/1.1\r\nAuthorization : Bearer SECRET\r\n\r\n")
            assert b" 400 " in client.recv(100)
    assert "SECRET" not in caplog.text + str(backend.requests)


def stalled_upload(gateway, size):
    client = socket.create_connection(("127.0.0.1", gateway.port), timeout=60)
    head = f"POST /v1/traces HTTP/1.1\r\nHost: x\r\nContent-Type: {PROTOBUF}\r\nContent-Length: {size + 1}\r\n\r\n"
    client.sendall(head.encode() + bytes(size))
    return client


def test_stalled_clients_give_way_to_one_that_sends(backend):
    flags = {"max_memory_bytes": str(4 << 20)}
    with RunningGateway(backend.endpoint, flags, grpc=True) as gateway, ExitStack() as stack:
        clients = [stack.enter_context(stalled_upload(gateway, 300_000)) for _ in range(12)]
        assert b" 503 " in clients[0].recv(100)
        assert gateway.metrics()["held_bytes"] < 1.1 * (1 << 20)
        large = logs(log("word " * 60_000))
        assert export_by_grpc(gateway, encoded(traces(span(1, "a" * 300_000, {})))) == b""
        assert gateway.send(large).status == 200


@pytest.mark.parametrize("by_grpc", [False, True])
@pytest.mark.parametrize("next_hop", ["accepts", "refuses", "is down"])
def test_an_answered_request_is_freed_without_the_garbage_collector(backend, by_grpc, next_hop):
    backend.refuse = lambda request: (503, {}, b"") if next_hop == "refuses" else None
    body = encoded(logs(log("word " * 60_000), service="db"))
    with socket.socket() as unused, ExitStack() as stack:
        unused.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{unused.getsockname()[1]}" if next_hop == "is down" else backend.endpoint
        gateway = stack.enter_context(RunningGateway(endpoint, {"sample_rate": "0"}, grpc=True))
        stack.callback(gc.enable)
        stack.callback(tracemalloc.stop)
        gc.disable()
        tracemalloc.start()
        for _ in range(10):
            if by_grpc:
                export_by_grpc(gateway, body, method=EXPORT_LOGS)
            else:
                gateway.post("logs", body)
        backend.requests.clear()
        backend.refused.clear()
        held, _ = tracemalloc.get_traced_memory()
        status = 200 if next_hop == "accepts" else 503
        assert gateway.metrics()[f'requests_total{{signal="logs",status="{status}"}}'] == 10
    assert held < 6 * len(body)


def test_stalled_grpc_calls_give_way_to_one_that_sends(gateway, backend, monkeypatch):
    monkeypatch.setattr(grpc_listener, "_TURN_SECONDS", 0.05)
    over = threading.Event()
    with grpc.insecure_channel(f"127.0.0.1:{gateway.grpc_port}", [("grpc.enable_http_proxy", 0)]) as channel:
        calls = [channel.stream_unary(EXPORT).future(iter(over.wait, True)) for _ in range(10)]
        try:
            backend.wait_for(lambda _: sum(call.done() for call in calls) == 6, 20)
            assert {call.code().name for call in calls if call.done()} == {"UNAVAILABLE"}
            assert export_by_grpc(gateway, encoded(RUN)) == b""
        finally:
            over.set()


@pytest.mark.parametrize("headers", [b"a: " + b"b" * 5000 + b"\r\nc: d", b"a: b\r\n" * 50], ids=["long", "many"])
def test_huge_headers_are_refused_before_their_end(gateway, headers):
    with socket.create_connection(("127.0.0.1", gateway.port), 20) as client:
        client.sendall(b"POST /v1/traces HTTP/1.1\r\n" + headers)
        assert b" 400 " in client.recv(100)


def test_the_oldest_silent_connections_are_closed_but_not_one_that_is_sending(backend, monkeypatch):
    monkeypatch.setattr(http_listener, "_MAX_IDLE_CONNECTIONS", 3)
    with RunningGateway(backend.endpoint) as gateway, ExitStack() as stack:
        sending = stack.enter_context(stalled_upload(gateway, 1))
        backend.wait_for(lambda _: gateway.metrics()["held_bytes"])
        silent = [stack.enter_context(socket.create_connection(("127.0.0.1", gateway.port), 60)) for _ in range(6)]
        for _ in range(2):
            assert gateway.post("traces", b"").status == 200
        assert silent[0].recv(1) == b""
        sending.sendall(b"\0")
        assert b" 400 " in sending.recv(100)


def test_our_own_grpc_client_learns_that_a_request_is_too_large(backend):
    backend.refuse = lambda request: (413, {}, b"")
    with RunningGateway(backend.endpoint, grpc=True, max_request_bytes=1000) as gateway:
        client = connect(f"http://127.0.0.1:{gateway.grpc_port}", "grpc")
        for size in (10, 2000):
            reply = client.export([LogData("e", "x" * size, {}, PlainResource({}), 1, size)])
            assert reply.outcome is Outcome.TOO_LARGE
        client.close()


def test_a_stalled_upload_is_given_up(gateway, monkeypatch):
    monkeypatch.setattr(http_listener, "UPLOAD_SECONDS", 0.05)
    with stalled_upload(gateway, 100) as client:
        assert b" 503 " in client.recv(100)
    assert gateway.metrics()["held_bytes"] == 0


def test_a_quiet_trace_gives_a_record_at_the_next_hop_and_in_the_store(backend, tmp_path):
    flags = {"redactor": "mask", "store_directory": str(tmp_path)}
    with RunningGateway(backend.endpoint, flags, quiet_seconds=0.05) as gateway:
        gateway.send(traces(tool(2, parent=1)), JSON)
        gateway.send(traces(agent(1, "I am ada@example.com")))
        backend.requests[:] = [request for request in backend.requests if request.path == "/v1/logs"]
        backend.wait_for(lambda backend: backend.records(), 60)
    [sent] = backend.records()
    assert (sent.input_text, [call.name for call in sent.tool_calls]) == ("I am <EMAIL_1>", ["find_order"])
    assert [json.loads(file.read_text()) for file in tmp_path.glob("*.jsonl")] == [sent.to_json()]


def test_bad_feedback_makes_a_held_run_a_record(backend, tmp_path):
    flags = {"rule": "failed", "redactor": "keep_all", "hold": "1h", "store_directory": str(tmp_path)}
    verdict = {"gen_ai.evaluation.name": "user_feedback", "gen_ai.evaluation.score.label": "bad"}
    with RunningGateway(backend.endpoint, flags, quiet_seconds=0) as gateway:
        gateway.send(traces(agent(1, "disliked"), agent(1, "liked", trace=2)))
        backend.wait_for(lambda _: gateway.metrics()["runs_not_selected_total"] == 2, 60)
        gateway.send(logs(log(None, verdict, span=1, eventName="gen_ai.evaluation.result")))
    assert [(each.input_text, each.reasons) for each in backend.records()] == [("disliked", ("feedback",))]
    assert attributes(backend.logs()[0].attributes) == verdict
