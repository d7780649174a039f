"""`emitted` means accepted: retries, splitting and counted refusals, against receivers on loopback."""

import sys
import time

import pytest

from agent_capture import Limits
from agent_capture.otlp.client import connect
from agent_capture.sdk import exporters
from agent_capture.sdk.logs import InMemoryLogRecordExporter, LogRecordExportResult
from tests.support.delivery import Application, answer, batching, come_back, go_down, partial_success, sdk_exporter
from tests.support.receivers import PROTOCOLS, receiver
from tests.support.runs import agent, keep_all


@pytest.fixture(params=PROTOCOLS)
def backend(request):
    with receiver(request.param) as backend:
        backend.protocol = request.param
        yield backend


@pytest.fixture(params=["provider", "record_exporter", "record_endpoint"])
def app(request, backend):
    if request.param == "provider":
        return Application(batching(backend))
    if request.param == "record_exporter":
        return Application(record_exporter=sdk_exporter(backend))
    return Application(record_exporter=connect(backend.endpoint, backend.protocol))


def test_a_partial_success_is_a_drop_and_is_not_retried(app, backend):
    backend.refuse = lambda request: partial_success(backend, 1)
    app.run(3)
    emitted, dropped, pending = app.outcome()
    assert (emitted, dropped, pending) == (3 - len(backend.refused), {"export_rejected": len(backend.refused)}, 0)


def test_a_permanent_refusal_is_a_drop_and_later_records_go_on(app, backend):
    backend.refuse = lambda request: answer(backend, 401, "UNAUTHENTICATED")
    app.run(2)
    assert app.outcome() == (0, {"export_failed": 2}, 0)
    come_back(backend)
    app.run()
    assert app.outcome() == (1, {"export_failed": 2}, 0)


def test_records_are_pending_in_an_outage_and_arrive_once_after_it(app, backend):
    go_down(backend)
    app.run(3)
    assert not app.processor.force_flush(1)
    backend.wait_for(lambda backend: backend.refused)
    assert app.outcome(1) == (0, {}, 3)
    come_back(backend)
    assert app.outcome() == (3, {}, 0)
    assert (len(backend.records()), app.processor.stats.held_bytes) == (3, 0)


@pytest.mark.parametrize(("header", "seconds"), [("0.6", 0.6), ("0.001", 0.25)])
def test_a_flush_does_not_cut_retry_after_short_and_a_tiny_one_is_no_busy_loop(header, seconds):
    times = []

    def refuse(request):
        times.append(time.monotonic())
        return (429, {"Retry-After": header}, b"") if len(times) == 1 else None

    with receiver() as backend:
        backend.refuse = refuse
        app = Application(batching(backend))
        app.run()
        while not app.processor.force_flush(50):
            pass
    assert times[1] - times[0] >= seconds and app.outcome() == (1, {}, 0)


def test_a_batch_that_is_too_large_is_split_and_only_a_record_that_never_fits_is_lost():
    with receiver() as backend:
        backend.refuse = lambda request: (413, {}, b"") if len(request.body) > 30_000 else None
        app = Application(batching(backend), redactor=keep_all)
        for size in [3000] * 4 + [40_000] + [3000] * 3:
            app.run(question="x" * size)
        assert app.outcome() == (7, {"export_failed": 1}, 0)
    assert len(backend.records()) == 7


def test_a_batch_past_the_limit_of_grpc_is_split():
    with receiver("grpc") as backend:
        app = Application(batching(backend), redactor=keep_all, limits=Limits(max_batch_bytes=20_000_000))
        app.run(6, question="x" * 900_000)
        assert app.outcome() == (6, {}, 0)
    assert len(backend.records()) == 6


def test_in_a_long_outage_memory_is_bounded_and_received_plus_dropped_is_selected():
    with receiver() as backend:
        go_down(backend)
        app = Application(batching(backend), limits=Limits(max_memory_bytes=100_000))
        for _ in range(40):
            app.run()
            app.processor.engine.pipeline.begin_storing()(20)
        assert app.processor.stats.held_bytes <= 100_000
        come_back(backend)
        emitted, dropped, pending = app.outcome()
    assert (emitted, pending) == (len(backend.records()), 0)
    assert 0 < emitted < 40 and dropped == {"send_backlog": 40 - emitted}


def test_a_dead_destination_holds_up_no_other_and_a_record_counts_when_all_have_it():
    with receiver() as dead, receiver() as healthy:
        go_down(dead)
        app = Application(batching(dead), batching(healthy))
        app.run(2)
        healthy.wait_for(lambda healthy: len(healthy.records()) == 2)
        assert app.outcome(1) == (0, {}, 2)
        dead.refuse = lambda request: (400, {}, b"")
        assert app.outcome() == (0, {"export_failed": 2}, 0)


def test_what_is_unsent_at_shutdown_is_counted(backend):
    go_down(backend)
    app = Application(batching(backend))
    app.run(2)
    app.processor.shutdown(50)
    stats = app.processor.stats
    assert (stats.emitted, stats.dropped, stats.pending) == (0, {"shutdown": 2}, 0)


class Failing(InMemoryLogRecordExporter):
    def __init__(self, *failures):
        super().__init__()
        self.failures = list(failures)

    def export(self, batch):
        if not self.failures:
            return super().export(batch)
        failure = self.failures.pop()
        if isinstance(failure, BaseException):
            raise failure
        return failure


@pytest.mark.parametrize(
    ("failure", "outcome"),
    [
        (LogRecordExportResult.FAILURE, (1, {}, 0)),
        (ConnectionError(), (1, {}, 0)),
        (KeyError("SECRET"), (0, {"export_failed": 1}, 0)),
        (SystemExit(), (0, {"export_failed": 1}, 0)),
    ],
)
def test_another_exporter_is_retried_unless_it_has_a_bug(failure, outcome, caplog):
    app = Application(record_exporter=Failing(failure))
    app.run()
    assert app.outcome() == outcome and "SECRET" not in caplog.text


def test_a_batch_that_another_exporter_never_takes_is_given_up_in_the_end(monkeypatch):
    monkeypatch.setattr(exporters, "_GIVE_UP_SECONDS", 0.0)
    app = Application(record_exporter=Failing(LogRecordExportResult.FAILURE))
    app.run()
    assert app.outcome() == (0, {"export_failed": 1}, 0)


@pytest.mark.parametrize("last", [".", "é", "語", "😀"])
def test_a_waiting_record_counts_the_memory_that_its_text_takes(last):
    question = "word " * 20_000 + last
    with receiver() as backend:
        go_down(backend)
        app = Application(batching(backend), redactor=keep_all)
        with agent(app.tracer_provider.get_tracer("app"), question=question):
            pass
        backend.wait_for(lambda backend: backend.refused)
        held = app.processor.stats.held_bytes
        come_back(backend)
        assert app.outcome() == (1, {}, 0)
    assert sys.getsizeof(question) < held < sys.getsizeof(question) + 120_000
