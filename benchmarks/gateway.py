"""The gateway's CPU for each span, socket to socket, beside an optimised Collector with strip-payloads.yaml.

Each has one core, gets the same requests, and forwards them uncompressed to the same receiver. Building the Collector
needs Go, and takes a few minutes the first time.
"""

import itertools
import json
import os
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated, NamedTuple

import grpc
import psutil
import typer
from google.protobuf.json_format import MessageToDict
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import Tracer
from requests import Session

from benchmarks.harness.command import Quick, chosen, run_command
from benchmarks.harness.report import Report, estimate
from benchmarks.harness.spans import Calls, genai, play
from benchmarks.harness.workload import MARKER, Shape, runs_of
from tests.collector.builds import optimised_collector_binary
from tests.collector.servers import CONFIGS, Gateway, Server, free_port, wait_until
from tests.support.gateway import JSON, PROTOBUF
from tests.support.receivers import HttpReceiver

MODES = {
    "guard alone": (["--sample-rate", "0"], 0.4),
    "runs and rule": (["--rule", "unsuccessful"], 0.75),
}
_EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
_CLIENTS = 2
# Each trace id starts with this, and each request replaces it, so that no trace comes twice.
_STAMP = bytes.fromhex("feedfacecafe")


class Load(NamedTuple):
    kilobytes: int
    transport: str = PROTOBUF
    runs_in_request: int = 85
    failing_share: float = 0.0
    has_target: bool = False


LOADS = {
    "2KB": Load(2, has_target=True),
    "32KB": Load(32, has_target=True),
    "json": Load(2, JSON),
    "grpc": Load(2, "grpc"),
    "small-requests": Load(2, runs_in_request=1),
    "tenth-failing": Load(2, failing_share=0.1),
}


class Collector(Server):
    """Forwards each request before it answers, as the gateway does."""

    ready = "Everything is ready"

    def __init__(self, directory: Path, forward: str) -> None:
        self.port, self.grpc_port = free_port(), free_port()
        protocols = {
            "http": {"endpoint": f"127.0.0.1:{self.port}"},
            "grpc": {"endpoint": f"127.0.0.1:{self.grpc_port}"},
        }
        processors = ["transform/strip_payloads", "transform/strip_error_text"]
        config = {
            "receivers": {"otlp": {"protocols": protocols}},
            "exporters": {
                "otlp_http": {"endpoint": forward, "compression": "none", "sending_queue": {"enabled": False}}
            },
            "service": {
                "telemetry": {"metrics": {"level": "none"}},
                "pipelines": {"traces": {"receivers": ["otlp"], "processors": processors, "exporters": ["otlp_http"]}},
            },
        }
        configs = ["--config=own.yaml", f"--config={CONFIGS / 'snippets/strip-payloads.yaml'}"]
        super().__init__(directory, [optimised_collector_binary(), *configs], {"GOMAXPROCS": 1})
        (self.directory / "own.yaml").write_text(json.dumps(config))


def main(
    quick: Quick = False,
    only: Annotated[str, typer.Option(help=f"Loads, comma-separated: {', '.join(LOADS)}.")] = "",
) -> None:
    report = Report("aiohttp", "protobuf")
    rows = []
    with tempfile.TemporaryDirectory() as directory, HttpReceiver(keep_alive=True) as backend, ExitStack() as stack:
        subjects: dict[str, Collector | Gateway] = {"Collector": Collector(Path(directory, "c"), backend.endpoint)}
        for mode, (options, _) in MODES.items():
            limits = ["--quiet-seconds", "0.2", "--max-memory-bytes", str(512 << 20)]
            subjects[mode] = Gateway(Path(directory, mode), backend.endpoint, *options, *limits)
        for subject in subjects.values():
            stack.enter_context(subject)
            _pin_to_one_core(subject.process.pid)
        for name in chosen(only, LOADS, "--only"):
            rows += _compare(name, subjects, backend, report, 2 if quick else 7)
    report.table("CPU µs for each span", ("load", "Collector", "gateway", "µs", "share", "at most", ""), rows)
    report.finish()


def _compare(
    name: str, subjects: dict[str, Collector | Gateway], backend: HttpReceiver, report: Report, rounds: int
) -> Iterator[tuple]:
    load = LOADS[name]
    bodies = _bodies(load)
    requests = 60 if load.runs_in_request > 1 else 1000
    results = []
    for number in range(rounds + 1):
        order = random.Random(number).sample(list(subjects), len(subjects))
        count = requests if number else requests // 10
        results.append({each: _measure(subjects[each], load, bodies, count, backend) for each in order})
    del results[0]  # That round only warms up.
    theirs = estimate(results, lambda result: result["Collector"]).value
    for mode, (_, target) in MODES.items():
        ours = estimate(results, lambda result, mode=mode: result[mode]).value
        share = estimate(results, lambda result, mode=mode: result[mode] / result["Collector"])
        verdict = report.judge(share, target, 2) if load.has_target else [share.text(2), "", ""]
        yield name, f"{theirs:.1f}", mode, f"{ours:.1f}", *verdict


def _measure(
    subject: Collector | Gateway, load: Load, bodies: Iterator[bytes], requests: int, backend: HttpReceiver
) -> float:
    """Return the CPU microseconds for each span, until the last run is through."""
    process = psutil.Process(subject.process.pid)
    backend.requests.clear()
    with ExitStack() as stack, ThreadPoolExecutor(_CLIENTS) as clients:
        send = _sender(subject, load, stack)
        runs_before = subject.metrics()["runs_seen_total"] if isinstance(subject, Gateway) else 0
        before = sum(process.cpu_times()[:2])
        list(clients.map(send, itertools.islice(bodies, requests)))
        if isinstance(subject, Gateway):
            time.sleep(0.3)
            wait_until(subject.is_idle, "the last run")
        seconds = sum(process.cpu_times()[:2]) - before

    forwarded = [request.body for request in backend.requests if request.path == "/v1/traces"]
    if len(forwarded) != requests or any(MARKER.encode() in body for body in forwarded):
        raise SystemExit(f"{subject.directory.name} lost a request or forwarded a payload")
    if isinstance(subject, Gateway) and "--rule" in subject.command:
        metrics = subject.metrics()
        has_losses = any(name.startswith(("problems", "runs_dropped")) for name in metrics)
        if has_losses or metrics["runs_seen_total"] - runs_before != requests * load.runs_in_request:
            raise SystemExit(f"the gateway lost runs: {metrics}")
    return seconds * 1e6 / (requests * load.runs_in_request * Shape(load.kilobytes).spans)


def _sender(subject: Collector | Gateway, load: Load, stack: ExitStack) -> Callable[[bytes], object]:
    if load.transport == "grpc":
        channel = grpc.insecure_channel(f"127.0.0.1:{subject.grpc_port}", [("grpc.enable_http_proxy", 0)])
        return stack.enter_context(channel).unary_unary(_EXPORT)
    session = stack.enter_context(Session())
    session.trust_env = False
    url, headers = f"http://127.0.0.1:{subject.port}/v1/traces", {"content-type": load.transport}
    return lambda body: session.post(url, body, headers=headers).raise_for_status()


def _bodies(load: Load) -> Iterator[bytes]:
    """Requests as the Python SDK encodes them."""
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    runs = itertools.cycle(map(genai, runs_of(Shape(load.kilobytes))))
    for number in range(load.runs_in_request):
        fails = number < round(load.failing_share * load.runs_in_request)
        (_play_failing if fails else play)(provider.get_tracer("shop"), next(runs))
    request = encode_spans(exporter.get_finished_spans())
    spans = request.resource_spans[0].scope_spans[0].spans
    for span in spans:
        span.trace_id = _STAMP + span.trace_id[len(_STAMP) :]
    if load.transport != JSON:
        body = request.SerializeToString()
        return (body.replace(_STAMP, os.urandom(len(_STAMP))) for _ in itertools.count())
    as_dict = MessageToDict(request, use_integers_for_enums=True)
    for span, each in zip(spans, as_dict["resourceSpans"][0]["scopeSpans"][0]["spans"], strict=True):
        each.update(traceId=span.trace_id.hex(), spanId=span.span_id.hex(), parentSpanId=span.parent_span_id.hex())
    text = json.dumps(as_dict, separators=(",", ":"))
    return (text.replace(_STAMP.hex(), os.urandom(len(_STAMP)).hex()).encode() for _ in itertools.count())


def _play_failing(tracer: Tracer, calls: Calls) -> None:
    """The last model call raises, and so does the agent."""
    *earlier, last = calls.children
    with suppress(ValueError), tracer.start_as_current_span(calls.name, attributes=calls.at_start):
        for child in earlier:
            play(tracer, child)
        with tracer.start_as_current_span(last.name, attributes=last.at_start):
            raise ValueError(f"{MARKER} was refused by the model, in request {random.random()}")


def _pin_to_one_core(pid: int) -> None:
    if hasattr(os, "sched_setaffinity"):
        for thread in psutil.Process(pid).threads():
            os.sched_setaffinity(thread.id, {max(os.sched_getaffinity(0))})


if __name__ == "__main__":
    run_command(main, __doc__)
