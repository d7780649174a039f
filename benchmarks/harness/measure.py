"""Timing and checking, inside a pipeline's own process."""

import gc
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import cycle, islice
from typing import NamedTuple

from benchmarks.harness.pipeline import EMAIL_MASK, Pipeline, mask_emails
from benchmarks.harness.spans import Calls
from benchmarks.harness.workload import EMAIL_DOMAIN, MARKER, MODEL, MODEL_CALLS, TOOL, Shape, runs_of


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
    """Expect the block to give this many spans, runs and log records of the application's own."""
    spans_before, logs_before, runs_before = pipeline.spans.count, pipeline.logs.count, _runs_judged(pipeline)
    yield
    if pipeline.processor:
        stats = pipeline.processor.stats
        expect("drops and cuts", {**stats.dropped, **stats.problems}, {})
        expect("runs judged", _runs_judged(pipeline) - runs_before, runs)
    expect("spans exported", pipeline.spans.count - spans_before, spans)
    expect("log records exported", pipeline.logs.count - logs_before, logs + (runs if pipeline.records else 0))


def _runs_judged(pipeline: Pipeline) -> int:
    return pipeline.processor.stats.not_selected + pipeline.processor.stats.emitted if pipeline.processor else 0


@contextmanager
def bytes_kept(pipeline: Pipeline) -> Iterator[tuple[bytearray, bytearray]]:
    """The encoded spans and log records that leave during the block."""
    with pipeline.spans.keeping() as spans, pipeline.logs.keeping() as logs:
        yield spans, logs


def prepared(pipeline: Pipeline, shape: Shape, runs: int) -> list[Calls]:
    return list(islice(cycle(map(pipeline.prepare, runs_of(shape))), runs))


def play_all(pipeline: Pipeline, runs: Iterable[Calls]) -> None:
    for run in runs:
        pipeline.play(run)


def cost_per_run(pipeline: Pipeline, shape: Shape, runs: int) -> Cost:
    calls = prepared(pipeline, shape, runs)
    with nothing_lost(pipeline, runs * shape.spans, runs):
        return timed(pipeline, lambda: play_all(pipeline, calls), runs)


def check_output(pipeline: Pipeline, shape: Shape) -> None:
    """Read the encoded bytes: every text must be whole where this pipeline should put it, and nowhere else."""
    runs = runs_of(shape)
    with bytes_kept(pipeline) as (spans, logs):
        cost_per_run(pipeline, shape, len(runs))
    in_spans = "".join(text for run in runs for text in run.payloads()) if pipeline.exports_payloads else ""
    in_records = "".join(text for run in runs for text in run.recorded()) if pipeline.records == "redacted" else ""
    for place, exported, texts in (("spans", spans, in_spans), ("records", logs, in_records)):
        texts = mask_emails(texts) if pipeline.masks else texts
        for what, sign in (("texts", MARKER), ("e-mail addresses", EMAIL_DOMAIN), ("masked addresses", EMAIL_MASK)):
            expect(f"{what} in {place}", exported.count(sign.encode()), texts.count(sign))
    expect("models named in spans", spans.count(MODEL.encode()) >= len(runs) * MODEL_CALLS, True)
    expect("tool calls in records", logs.count(TOOL.encode()), len(runs) * shape.tool_calls if pipeline.records else 0)


def settle(_: Pipeline) -> None:
    """Take what exists after the warm-up out of the collector's sight, so that a large import costs nothing."""
    gc.collect()
    gc.freeze()
