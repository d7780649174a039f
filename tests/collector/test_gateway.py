"""`agent-capture serve` between real exporters and real Collectors."""

import itertools
import json
import random
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import psutil
import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from agent_capture import CaptureRecord
from tests.cli.samples import agent, log, logs, span, tool, traces
from tests.collector import output
from tests.collector.application import span_exporter
from tests.collector.builds import jars, typescript_example
from tests.collector.servers import Collector, Gateway, clean_environment, free_port, wait_until
from tests.frameworks.rig.mock_model import Call, MockModel, Reply
from tests.support import runs
from tests.support.gateway import JSON, PROTOBUF, encoded, fetch, signal_of
from tests.support.player import RECORDINGS
from tests.support.receivers import HttpReceiver

MEBIBYTE = 1 << 20


@pytest.fixture
def behind(tmp_path):
    """A Collector as the sidecar's snippet sets it up."""
    grpc, http = (f"127.0.0.1:{free_port()}" for _ in range(2))
    addresses = {"GUARDED_GRPC_ADDRESS": grpc, "GUARDED_HTTP_ADDRESS": http}
    with Collector(tmp_path / "behind", "local.yaml", "snippets/behind-gateway.yaml", **addresses) as collector:
        collector.url = f"http://{http}"
        yield collector


def post(port, request, content_type=PROTOBUF):
    return fetch(
        port, f"/v1/{signal_of(request)}", encoded(request, content_type), {"content-type": content_type}
    ).status


def test_node_java_and_python_over_http_and_grpc(tmp_path, behind):
    with Gateway(tmp_path / "gateway", behind.url, "--redactor", "mask") as gateway, MockModel() as model:
        http, grpc = gateway.endpoints["http/protobuf"], gateway.endpoints["grpc"]
        model.load([Reply(calls=(Call("lookup_order", {"order_id": "CANARYARG"}),)), Reply("Shipped. CANARYOUTPUT")])
        variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": http, "OPENAI_BASE_URL": model.base_url, "OPENAI_API_KEY": "none"}
        node = ["node_modules/.bin/tsx", "agent.ts", "Where is it? CANARYINPUT"]
        subprocess.run(node, cwd=typescript_example(), env=clean_environment() | variables, check=True)
        java = ["java", "-XX:TieredStopAtLevel=1", "-cp", f"{jars('java')}/*", "Agent.java", http, grpc]
        subprocess.run(java, cwd=jars("java").parent, env=clean_environment(), check=True)
        for protocol in gateway.endpoints:
            provider = TracerProvider(shutdown_on_exit=False)
            provider.add_span_processor(BatchSpanProcessor(span_exporter(gateway, protocol)))
            runs.run(provider.get_tracer("shop"), question="Where is it? CANARYINPUT")
            provider.shutdown()
        assert gateway.stop() == 0
    behind.stop()

    node, *java, _, _ = records = sorted(output.records(behind.records_file), key=lambda each: each.captured_at)
    assert [each.input_text for each in records] == ["Where is it? CANARYINPUT"] * 5
    assert (node.agent_name, node.output_text) == ("support_agent", "Shipped. CANARYOUTPUT")
    assert node.tool_calls[0].result["contact"] == "<EMAIL_1>"
    assert [(each.agent_name, each.status) for each in java] == [("java_http", "failed"), ("java_grpc", "failed")]
    telemetry = behind.telemetry_file.read_text()
    assert len({each["traceId"] for each in output.spans(behind.telemetry_file)}) == 5
    assert "CANARY" not in telemetry + gateway.log() and "at Agent.run(Agent.java" in telemetry


@pytest.mark.parametrize(
    ("arrange", "content_type"),
    [
        (list, PROTOBUF),
        (lambda each: random.Random(0).sample(each, len(each)), JSON),
        (lambda each: each * 2, PROTOBUF),
    ],
    ids=["in order", "shuffled", "twice over"],
)
def test_every_recording_gives_the_records_of_replay(tmp_path, behind, arrange, content_type):
    files = sorted(RECORDINGS.rglob("*.jsonl"))
    options = ["--redactor", "keep_all", "--conversation", "--bare-calls"]
    replay = [sys.executable, "-m", "agent_capture", "replay", "--json", *options, *files]
    expected = subprocess.run(replay, check=True, stdout=subprocess.PIPE).stdout.splitlines()
    requests = [_as_one_request(file) for file in files]
    with Gateway(tmp_path / "gateway", behind.url, *options, "--quiet-seconds", "600") as gateway:
        assert {post(gateway.port, request, content_type) for request in arrange(requests)} == {200}
        assert gateway.stop() == 0
    behind.stop()
    sent = {each.id: each for each in output.records(behind.records_file)}
    assert sent == {each.id: each for each in (CaptureRecord.from_json(json.loads(line)) for line in expected)}
    assert "CANARY" not in behind.telemetry_file.read_text().replace("CANARYUSER", "") + gateway.log()


def _as_one_request(file):
    """tests/otlp/test_waiting.py sends each line on its own."""
    lines = list(output.requests_in(file))
    [key] = [key for key in lines[0] if key.startswith("resource")]
    return {key: [group for line in lines for group in line[key]]}


def stamped(request):
    """Returns a function that encodes the request with other trace ids. Those in it must start with 0xfeedface."""
    body = encoded(request)
    return lambda number: body.replace(b"\xfe\xed\xfa\xce", number.to_bytes(4, "big"))


def trace_ids(count):
    return [0xFEEDFACE << 96 | random.Random(number).getrandbits(96) for number in range(count)]


def test_two_replicas_behind_the_load_balancer_give_one_whole_record_for_each_run(tmp_path, behind):
    ids = trace_ids(500)
    answer = {"gen_ai.output.messages": [{"role": "assistant", "content": "CANARY shipped"}]}
    name = "gen_ai.client.inference.operation.details"
    chat = {"gen_ai.operation.name": "chat"}
    parts = [
        ("traces", stamped(traces(*(tool(2, parent=1, trace=id, end=10) for id in ids)))),
        ("logs", stamped(logs(*(log(None, answer, span=3, trace=id, eventName=name) for id in ids)))),
        ("traces", stamped(traces(*(span(3, "chat", chat, parent=1, trace=id, start=20) for id in ids)))),
        ("traces", stamped(traces(*(agent(1, "CANARY?", trace=id) for id in ids)))),
    ]
    with ExitStack() as stack:
        options = [behind.url, "--redactor", "keep_all", "--quiet-seconds", "600"]
        replicas = [stack.enter_context(Gateway(tmp_path / name, *options, AGENT_CAPTURE_TOKEN="t")) for name in "ab"]
        addresses = json.dumps([f"127.0.0.1:{replica.grpc_port}" for replica in replicas])
        variables = {"GATEWAY_REPLICAS": addresses, "AGENT_CAPTURE_TOKEN": "t"}
        balancer = stack.enter_context(Collector(tmp_path / "balancer", "gateway-load-balancer.yaml", **variables))
        for number, (path, body) in itertools.product(range(20), parts):
            balancer.post(f"/v1/{path}", body(number), "x-protobuf")
        balancer.stop()
        assert all(replica.metrics()["waiting_traces"] > 3000 for replica in replicas)
        assert list(ThreadPoolExecutor().map(Gateway.stop, replicas)) == [0, 0]
    behind.stop()
    records = output.records(behind.records_file)
    assert len({each.id for each in records}) == len(records) == 10_000
    whole = {(each.input_text, len(each.tool_calls), each.output_text, each.truncated) for each in records}
    assert whole == {("CANARY?", 1, "CANARY shipped", False)}
    assert "CANARY" not in behind.telemetry_file.read_text()


def test_no_acknowledged_span_is_lost_while_the_next_hop_is_down_or_stalls(tmp_path, behind):
    body, acknowledged = stamped(traces(*(agent(1, trace=id) for id in trace_ids(10)))), itertools.count()
    with Gateway(tmp_path / "gateway", behind.url, "--quiet-seconds", "0.1") as gateway:

        def send():
            return fetch(gateway.port, "/v1/traces", body(number), {"content-type": PROTOBUF}).status

        number = next(acknowledged)
        assert send() == 200
        behind.stop()
        number = next(acknowledged)
        assert send() == 503
        wait_until(lambda: gateway.metrics()["runs_seen_total"] == 20, "the runs to be closed")
        behind.start()
        behind.process.send_signal(signal.SIGSTOP)
        wait_until(lambda: psutil.Process(behind.process.pid).status() == "stopped", "the Collector to stop")
        retry = ThreadPoolExecutor().submit(send)
        time.sleep(0.5)
        assert not retry.done()
        behind.process.send_signal(signal.SIGCONT)
        assert retry.result() == 200
        assert gateway.stop() == 0
    behind.stop()
    assert len({each["traceId"] for each in output.spans(behind.telemetry_file)}) == 20
    assert len(output.records(behind.records_file)) == 20


def test_memory_stays_within_the_limit_under_a_flood(tmp_path, figure):
    """It is offered ten times the limit within one quiet period, through a next hop that is down, then slow."""
    limit, body = 32 * MEBIBYTE, stamped(traces(*(agent(1, "word " * 6400, trace=id) for id in trace_ids(32))))
    options = ["--redactor", "keep_all", "--max-memory-bytes", limit, "--max-request-bytes", 4 * MEBIBYTE]
    with HttpReceiver() as backend, Gateway(tmp_path, backend.endpoint, *options, "--quiet-seconds", "600") as gateway:
        process, sizes = psutil.Process(gateway.process.pid), []

        def send(number):
            for _ in range(1000):
                with suppress(ConnectionError):
                    if fetch(gateway.port, "/v1/traces", body(number), {"content-type": PROTOBUF}).status == 200:
                        sizes.append(process.memory_info().rss)
                        return
                time.sleep(0.05)

        send(0)
        backend.refuse = lambda request: (503, {}, b"") if len(backend.refused) < 40 else time.sleep(0.02)
        list(ThreadPoolExecutor(24).map(send, range(1, 320)))
        assert gateway.stop() == 0
    figure(f"Gateway: offered 320 MiB with a limit of 32, it grew by {(max(sizes) - sizes[0]) / MEBIBYTE:.0f} MiB")
    assert len({each.trace_id for each in backend.spans()}) == len(backend.records()) == 320 * 32
    assert max(sizes) - sizes[0] < 1.25 * limit
