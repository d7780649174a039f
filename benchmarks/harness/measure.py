"""Timing and checking, inside a pipeline's own process."""

import gc
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import cycle, islice
from typing import NamedTuple

from benchmarks.harness.pipeline import Pipeline
from benchmarks.harness.spans import Calls
from benchmarks.harness.workload import EMAIL_DOMAIN, MARKER, Shape, runs_of


class WrongOutput(Exception):
    """A pipeline did not do its job, so its time means nothing."""


class Cost(NamedTuple):
    """CPU time in microseconds, for each unit of work."""

    process: float
    """On all threads, with the flush."""
    caller: float
    """On the application's thread, without the flush."""


def timed(pipeline: Pipeline, work: Callable[[], object], units: int) -> Cost:
    process, caller = time.process_time(), time.thread_time()
    work()
    caller = time.thread_time() - caller
    pipeline.flush()
    process = time.process_time() - process
    return Cost(process * 1e6 / units, caller * 1e6 / units)


def expect(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise WrongOutput(f"{what}: found {found}, expected {expected}")


@contextmanager
def nothing_lost(pipeline: Pipeline, spans: int, runs: int, logs: int = 0) -> Iterator[None]:
    spans_before, logs_before = pipeline.spans.count, pipeline.logs.count
    yield
    if pipeline.processor:
        stats = pipeline.processor.stats
        expect("drops and cuts", {**stats.dropped, **stats.problems}, {})
    expect("spans exported", pipeline.spans.count - spans_before, spans)
    expect("log records exported", pipeline.logs.count - logs_before, logs + (runs if pipeline.records else 0))


def prepared(pipeline: Pipeline, shape: Shape, runs: int) -> list[Calls]:
    return list(islice(cycle(map(pipeline.prepare, runs_of(shape))), runs))


def play_all(pipeline: Pipeline, runs: list[Calls]) -> None:
    for run in runs:
        pipeline.play(run)


def cost_per_run(pipeline: Pipeline, shape: Shape, runs: int) -> Cost:
    calls = prepared(pipeline, shape, runs)
    with nothing_lost(pipeline, runs * shape.spans, runs):
        return timed(pipeline, lambda: play_all(pipeline, calls), runs)


def check_output(pipeline: Pipeline, shape: Shape) -> None:
    """Read the encoded bytes: every text must be where this pipeline should put it, and nowhere else."""
    runs = runs_of(shape)
    pipeline.spans.kept, pipeline.logs.kept = [], []
    cost_per_run(pipeline, shape, len(runs))
    spans, logs = b"".join(pipeline.spans.kept), b"".join(pipeline.logs.kept)
    pipeline.spans.kept = pipeline.logs.kept = None

    offered = "".join(payload for run in runs for payload in run.payloads())
    in_spans = offered.count(MARKER) if pipeline.exports_payloads else 0
    in_records = len(runs) * shape.texts_in_record if pipeline.records == "redacted" else 0
    emails = 0 if pipeline.masks else offered.count(EMAIL_DOMAIN)
    expect("texts in spans", spans.count(MARKER.encode()), in_spans)
    expect("texts in records", logs.count(MARKER.encode()), in_records)
    expect("e-mail addresses exported", (spans + logs).count(EMAIL_DOMAIN.encode()), emails)


def settle(_: Pipeline) -> None:
    """Take what exists after the warm-up out of the collector's sight, so that a large import costs nothing."""
    gc.collect()
    gc.freeze()
