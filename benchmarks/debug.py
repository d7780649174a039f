"""What debug capture adds to a model turn, and to the wait for a stream's first chunk.

The model is an in-process httpx transport, so that no network time hides the cost.
"""

import json
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import httpx
from opentelemetry.exporter.otlp.proto.common._log_encoder import encode_logs

from agent_capture.debug import ConsoleDebugCapture, FileDebugCapture, LogDebugCapture
from agent_capture.sdk.logs import LogRecordExportResult
from benchmarks.harness import ours
from benchmarks.harness.command import run_parts
from benchmarks.harness.measure import Cost, expect, timed
from benchmarks.harness.pipeline import Pipeline, Sink
from benchmarks.harness.processes import Rounds, hosts_for, interleave
from benchmarks.harness.report import Report, estimate

SIZES_KB = (2, 512)
MESSAGE_BYTES = 1024
STREAM_EVENTS = 200
TURNS_PER_RUN = 4
WORDS = "Where is my order, the naïve one that I placed last week? "
URL = "http://127.0.0.1/v1/chat/completions"

_events = {"wire": 0, "span": 0}


class Counting:
    def on_event(self, execution: str, section: str, turn_index: int, event: Any) -> None:
        _events[event.source] += 1


class Discarding:
    def write(self, text: str) -> None:
        pass

    def flush(self) -> None:
        pass


def build(sink: str, directory: str) -> Pipeline:
    sinks: dict[str, Callable[[], Any]] = {
        "off": lambda: None,
        "own sink": Counting,
        "files": partial(FileDebugCapture, directory),
        "log exporter": lambda: LogDebugCapture(Sink(encode_logs, LogRecordExportResult.SUCCESS)),
        "console": partial(ConsoleDebugCapture, Discarding()),
    }
    return ours.installed(None, rule=lambda event: False, debug=sinks[sink]())


@cache
def traffic(size_kb: int) -> tuple[bytes, dict[str, str], list[bytes], list[bytes]]:
    """A request of this size, its span's attributes, and the chunks of a whole and of a streamed reply."""
    texts = [f"{n} {WORDS * (MESSAGE_BYTES // len(WORDS))}" for n in range(size_kb * 1024 // MESSAGE_BYTES)]
    request = {"model": "m", "messages": [{"role": "user", "content": text} for text in texts]}
    attributes = {"gen_ai.operation.name": "chat"}
    for side, role, said in (("input", "user", texts), ("output", "assistant", [WORDS])):
        messages = [{"role": role, "parts": [{"type": "text", "content": text}]} for text in said]
        attributes[f"gen_ai.{side}.messages"] = json.dumps(messages)
    whole = {"id": "1", "choices": [{"message": {"role": "assistant", "content": WORDS}, "finish_reason": "stop"}]}
    choices = [{"delta": {"content": "word "}}] * (STREAM_EVENTS - 1) + [{"delta": {}, "finish_reason": "stop"}]
    events = [*(json.dumps({"id": "1", "choices": [choice]}) for choice in choices), "[DONE]"]
    stream = [f"data: {event}\n\n".encode() for event in events]
    return json.dumps(request).encode(), attributes, [json.dumps(whole).encode()], stream


def play(pipeline: Pipeline, kind: str, size_kb: int, runs: int) -> Iterator[float]:
    """Yields the seconds from each request to its first chunk."""
    request, attributes, whole, stream = traffic(size_kb)
    chunks = stream if kind == "streamed" else whole
    client = httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(200, content=iter(chunks))))
    agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "support"}
    for _ in range(runs):
        with pipeline.tracer.start_as_current_span("invoke_agent support", attributes=agent):
            for _ in range(TURNS_PER_RUN):
                with pipeline.tracer.start_as_current_span("chat m", attributes=attributes):
                    if kind == "span":
                        continue
                    start = time.perf_counter()
                    with client.stream("POST", URL, content=request) as response:
                        for position, _ in enumerate(response.iter_bytes()):
                            if not position:
                                yield time.perf_counter() - start


def measure(pipeline: Pipeline, kind: str, size_kb: int) -> tuple[Cost, float]:
    """The cost of a turn, and the median wait for a first chunk in microseconds."""
    runs, waits = 10 if size_kb < 100 else 3, [0.0]
    source, turns = "span" if kind == "span" else "wire", runs * TURNS_PER_RUN
    traffic(size_kb)
    before = _events[source]
    cost = timed(pipeline, lambda: waits.extend(play(pipeline, kind, size_kb, runs)), turns)
    expect("losses", dict(pipeline.processor.stats.problems), {})
    if isinstance(pipeline.processor.engine.settings.debug, Counting):
        expect(f"events from the {source}", _events[source] - before, 2 * turns)
    return cost, statistics.median(waits[1:] or waits) * 1e6


def cells(rounds: Rounds, sink: str, job: tuple[str, int], *figures: Callable[[Any], float]) -> list[str]:
    def added(figure: Callable[[Any], float], one: Any) -> float:
        return figure(one[sink, job]) - figure(one["off", job])

    return [estimate(rounds, partial(added, figure)).text(0) for figure in figures]


def turns(report: Report, quick: bool) -> None:
    sinks = ("own sink", "files", "log exporter", "console")
    jobs = {(kind, size): (measure, kind, size) for kind in ("whole", "streamed", "span") for size in SIZES_KB}
    with tempfile.TemporaryDirectory() as directory:
        with hosts_for({sink: partial(build, sink, directory) for sink in ("off", *sinks)}) as hosts:
            rounds = interleave(hosts, jobs, 3 if quick else 9)
        expect("files written", any(Path(directory).glob(f"*/turn-{TURNS_PER_RUN}-response.json")), True)

    def off(job: tuple[str, int], figure: Callable[[Any], float]) -> str:
        return estimate(rounds, lambda one: figure(one["off", job])).text(0)

    caller, process, wait = (lambda x: x[0].caller), (lambda x: x[0].process), (lambda x: x[1])
    report.table(
        f"CPU microseconds for each turn. A streamed reply has {STREAM_EVENTS} events; 'span' makes no HTTP call.",
        ["turn", "sink", "debug off", "added, on the run's thread", "added, on all threads"],
        (
            [f"{job[0]}, {job[1]} KB", sink, off(job, process), *cells(rounds, sink, job, caller, process)]
            for job in jobs
            for sink in sinks
        ),
    )
    report.table(
        "Microseconds from a request to its stream's first chunk",
        ["request", "sink", "debug off", "added"],
        (
            [f"{job[1]} KB", sink, off(job, wait), *cells(rounds, sink, job, wait)]
            for job in jobs
            if job[0] == "streamed"
            for sink in sinks
        ),
    )


if __name__ == "__main__":
    run_parts({"turns": turns}, __doc__, "httpx")
