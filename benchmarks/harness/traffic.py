"""Other ways to load a pipeline than one run after another: ordinary telemetry, threads and an event loop."""

import asyncio
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from functools import partial
from typing import NamedTuple

from agent_capture.sdk.logs import LogRecord
from benchmarks.harness.measure import Cost, nothing_lost, play_all, prepared, timed
from benchmarks.harness.pipeline import SCOPE, Pipeline
from benchmarks.harness.spans import Calls, genai
from benchmarks.harness.workload import Shape, runs_of

_HTTP_REQUEST = Calls(
    "GET /orders/{id}",
    {
        "http.request.method": "GET",
        "http.route": "/orders/{id}",
        "url.scheme": "https",
        "url.path": "/orders/7",
        "server.address": "shop.example.org",
        "server.port": 443,
        "network.protocol.version": "1.1",
    },
    {"http.response.status_code": 200},
)
_LOG_LINE = "order 7 left the warehouse, and the customer was told. "


class Latency(NamedTuple):
    """In milliseconds of wall time."""

    median: float
    p99: float


def cost_per_ordinary_span(pipeline: Pipeline, spans: int, nested: bool, sampled: bool) -> Cost:
    parent = pipeline.tracer.start_as_current_span("job") if nested else nullcontext()
    with nothing_lost(pipeline, (spans + nested) * sampled, runs=0):
        with parent:
            cost = timed(pipeline, partial(play_all, pipeline, [_HTTP_REQUEST] * spans), spans)
        pipeline.flush()
    return cost


def cost_per_ordinary_log(pipeline: Pipeline, logs: int, length: int, failed_runs: int) -> Cost:
    """After a run has failed, the guard searches the application's own logs for the error's text."""
    agent = genai(runs_of(Shape(2))[0])
    for number in range(failed_runs):
        with suppress(ValueError), pipeline.tracer.start_as_current_span(agent.name, attributes=agent.at_start):
            raise ValueError(f"the model refused request {number}, as its prompt was too long")
    pipeline.flush()
    logger, body = pipeline.logger_provider.get_logger(SCOPE), (_LOG_LINE * length)[:length]

    def emit() -> None:
        for _ in range(logs):
            logger.emit(LogRecord(body=body, attributes={"code.function.name": "ship", "code.line.number": 7}))

    with nothing_lost(pipeline, spans=0, runs=0, logs=logs):
        return timed(pipeline, emit, logs)


def cost_per_run_on_threads(pipeline: Pipeline, shape: Shape, runs_each: int, threads: int) -> Cost:
    calls, runs = prepared(pipeline, shape, runs_each), runs_each * threads

    def on_thread(_: int) -> float:
        started = time.thread_time()
        for run in calls:
            pipeline.play(run)
            time.sleep(0)  # As at a model call, so that the threads overlap.
        return time.thread_time() - started

    seconds: list[float] = []
    with nothing_lost(pipeline, runs * shape.spans, runs), ThreadPoolExecutor(threads) as pool:
        cost = timed(pipeline, lambda: seconds.extend(pool.map(on_thread, range(threads))), runs)
    return cost._replace(caller=sum(seconds) * 1e6 / runs)


def loop_latency(pipeline: Pipeline, shape: Shape, requests: int, per_second: int, work_seconds: float) -> Latency:
    """Requests arrive on a fixed schedule and are timed from when they were due, so a stall counts in full."""
    latencies: list[float] = []

    async def serve(runs: list[Calls]) -> None:
        start = time.perf_counter()
        for number, run in enumerate(runs):
            due = start + number / per_second
            await asyncio.sleep(due - time.perf_counter())
            busy_until = time.thread_time() + work_seconds
            while time.thread_time() < busy_until:
                pass
            pipeline.play(run)
            latencies.append((time.perf_counter() - due) * 1000)

    with nothing_lost(pipeline, requests * shape.spans, requests):
        asyncio.run(serve(prepared(pipeline, shape, requests)))
        pipeline.flush()
    return Latency(statistics.median(latencies), statistics.quantiles(latencies, n=100)[-1])
