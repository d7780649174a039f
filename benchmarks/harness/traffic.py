"""Other ways to load a pipeline than one run after another: ordinary spans, threads and an event loop."""

import asyncio
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

from benchmarks.harness.measure import Cost, nothing_lost, play_all, prepared, timed
from benchmarks.harness.pipeline import Pipeline
from benchmarks.harness.spans import Calls
from benchmarks.harness.workload import Shape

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
