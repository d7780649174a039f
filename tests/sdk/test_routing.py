"""Records pass the application's log processors, and are taken off before the SDK's queue."""

import copy
import threading
import time
from unittest import mock

import pytest
import requests

from agent_capture import LocalCaptureStore
from agent_capture.pipeline.batcher import Batcher
from agent_capture.sdk import logs
from tests.support.delivery import Application, batching, sdk_exporter
from tests.support.receivers import PROTOCOLS, attributes, receiver
from tests.support.runs import eventually


class Wrapper(logs.LogRecordProcessor):
    """Passes on what `edit` returns, unless that is None."""

    def __init__(self, inner, edit):
        self.inner, self.edit = inner, edit

    def on_emit(self, log_record):
        if (edited := self.edit(log_record)) is not None:
            self.inner.on_emit(edited)

    def enabled(self, **about):
        return True

    def force_flush(self, timeout_millis=30_000):
        return self.inner.force_flush()

    def shutdown(self, timeout_millis=0):
        self.inner.shutdown()


class Sink(Wrapper):
    """A processor with a queue of its own, and no exporter."""

    def __init__(self):
        self.queued, self.flushed = [], []

    def on_emit(self, log_record):
        self.queued.append(log_record)

    def force_flush(self, timeout_millis=30_000):
        self.flushed += self.queued

    def shutdown(self, timeout_millis=0):
        pass


def in_memory():
    exporter = logs.InMemoryLogRecordExporter()
    return exporter, logs.BatchLogRecordProcessor(exporter)


def test_records_and_the_applications_logs_do_not_share_a_queue():
    with receiver() as backend:
        tiny = batching(backend, max_queue_size=2, max_export_batch_size=2)
        app = Application(tiny)
        with tiny._batch_processor._export_lock:
            app.logger_provider.get_logger("app").emit(body="audit")
            app.run(10)
            assert app.outcome() == (10, {}, 0)
        app.logger_provider.force_flush()
    assert (len(backend.records()), backend.logs()[-1].body.string_value) == (10, "audit")


@pytest.mark.parametrize("with_store", [False, True])
def test_a_filter_is_obeyed_and_counted(with_store, tmp_path):
    exporter, batch = in_memory()
    only_a = Wrapper(batch, lambda record: record if record.log_record.body["agentName"] == "a" else None)
    app = Application(only_a, store=LocalCaptureStore(tmp_path) if with_store else None)
    app.run(name="b")
    app.run(name="a")
    assert (app.outcome(), len(exporter.get_finished_logs())) == ((1, {"filtered": 1}, 0), 1)


def test_a_processors_edited_copy_is_what_is_sent():
    def tagged(log_record):
        edited = copy.copy(log_record)
        edited.log_record = copy.copy(log_record.log_record)
        edited.log_record.attributes = {"team": "a"}
        return edited

    with receiver() as backend:
        app = Application(Wrapper(batching(backend), tagged))
        app.run()
        assert app.outcome() == (1, {}, 0)
    assert [attributes(log.attributes) for log in backend.logs()] == [{"team": "a"}]


def test_a_simple_processors_exporter_is_answered_for_too():
    with receiver() as backend:
        backend.status = 400
        app = Application(logs.SimpleLogRecordProcessor(sdk_exporter(backend)))
        app.run()
        assert app.outcome() == (0, {"export_failed": 1}, 0)


def test_where_no_exporter_is_visible_handed_over_is_emitted_and_is_flushed():
    sink = Sink()
    app = Application(sink)
    app.run()
    assert (app.outcome(), len(sink.flushed)) == ((1, {}, 0), 1)


def test_a_processor_that_raises_is_a_drop_and_earlier_ones_still_get_the_record():
    exporter, batch = in_memory()
    app = Application(batch, Wrapper(Sink(), lambda record: 1 / 0))
    app.run()
    assert (app.outcome(), len(exporter.get_finished_logs())) == ((0, {"emit_error": 1}, 0), 1)


def test_a_disabled_logger_is_a_drop():
    exporter, batch = in_memory()
    app = Application(batch)
    logger = app.logger_provider.get_logger(logs.RECORD_SCOPE.name, logs.RECORD_SCOPE.version)
    if not hasattr(logger, "_logger_config"):
        pytest.skip("this SDK cannot disable a logger")
    logger._logger_config = type(logger._logger_config)(is_enabled=False)
    app.run()
    assert (app.outcome(), exporter.get_finished_logs()) == ((0, {"logger_disabled": 1}, 0), ())


def test_another_exporter_is_called_under_its_processors_lock_and_within_its_batch_size():
    calls = []

    class Watching(logs.InMemoryLogRecordExporter):
        def export(self, batch):
            calls.append((processor._batch_processor._export_lock.locked(), len(batch) <= 2))

    processor = logs.BatchLogRecordProcessor(Watching(), max_export_batch_size=2)
    app = Application(processor)
    app.run(5)
    assert app.outcome() == (5, {}, 0) and set(calls) == {(True, True)}


def test_a_subclass_of_the_otlp_exporter_is_called_and_not_gone_round():
    exported = threading.Event()

    class OTLPLogExporter(logs.otlp_exporter_class("http/protobuf")):
        def export(self, batch):
            exported.set()

    with receiver() as backend:
        app = Application(logs.BatchLogRecordProcessor(OTLPLogExporter(f"{backend.endpoint}/v1/logs")))
        app.run()
        assert (app.outcome(), exported.is_set(), backend.requests) == ((1, {}, 0), True, [])


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_exporters_headers_and_compression_are_used(protocol, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "authorization=key")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
    with receiver(protocol) as backend:
        processor = batching(backend)
        processor._batch_processor._exporter.export = None
        app = Application(processor)
        app.run()
        assert (app.outcome(), len(backend.records())) == ((1, {}, 0), 1)
    [request] = backend.requests
    assert request.headers["authorization"] == "key"
    assert protocol == "grpc" or request.headers["content-encoding"] == "gzip"


def test_a_session_that_signs_its_requests_signs_ours():
    class Signing(requests.Session):
        def __init__(self, key):
            super().__init__()
            self.key = key

        def request(self, method, url, headers=None, **options):
            return super().request(method, url, headers={**(headers or {}), "signature": self.key}, **options)

    with receiver() as backend:
        app = Application(logs.BatchLogRecordProcessor(sdk_exporter(backend, session=Signing("k"))))
        app.run()
        assert app.outcome() == (1, {}, 0)
    assert backend.requests[0].headers["signature"] == "k"


def test_a_processor_that_raises_when_asked_what_it_takes_is_a_drop():
    class Broken(Wrapper):
        def enabled(self, **about):
            raise KeyError

    app = Application(Broken(in_memory()[1], lambda record: record))
    if not hasattr(type(app.logger_provider._multi_log_record_processor), "enabled"):
        pytest.skip("this SDK does not ask")
    app.run(2)
    assert app.outcome(5000) == (0, {"emit_error": 2}, 0)


@pytest.mark.parametrize("whole_provider", [False, True])
def test_a_store_does_not_stand_in_for_an_exporter_that_was_shut_down(whole_provider, tmp_path):
    _, batch = in_memory()
    app = Application(batch, store=LocalCaptureStore(tmp_path))
    (app.logger_provider if whole_provider else batch).shutdown()
    app.run()
    emitted, dropped, _ = app.outcome()
    assert (emitted, sum(dropped.values())) == (0, 1)


@pytest.mark.parametrize("place", ["processor", "multi-processor", "logger"])
def test_a_filter_that_is_patched_in_anywhere_on_the_way_is_obeyed(place, monkeypatch):
    exporter, batch = in_memory()
    app = Application(batch)
    app.run()
    assert app.outcome() == (1, {}, 0)
    owner, method = {
        "processor": (batch, "on_emit"),
        "multi-processor": (app.logger_provider._multi_log_record_processor, "on_emit"),
        "logger": (type(app.logger_provider.get_logger("app")), "emit"),
    }[place]
    with monkeypatch.context() as patching:
        patching.setattr(owner, method, lambda *arguments: None)
        app.run()
        assert (app.outcome(), len(exporter.get_finished_logs())) == ((1, {"filtered": 1}, 0), 1)


def test_a_flush_with_nothing_to_do_wakes_no_thread():
    _, batch = in_memory()
    app = Application(batch)
    app.run()
    assert app.outcome() == (1, {}, 0)
    with mock.patch.object(Batcher, "call", autospec=True, side_effect=Batcher.call) as call:
        # The threads that have just answered need a moment to come to rest.
        for _ in range(200):
            call.reset_mock()
            assert app.processor.force_flush()
            if not call.called:
                break
            time.sleep(0.005)
    assert not call.called


def test_records_and_an_endless_backlog_of_logs_take_turns_at_an_exporter():
    class Flooded(logs.InMemoryLogRecordExporter):
        is_flooded = True

        def export(self, batch):
            time.sleep(0.005)
            if self.is_flooded and batch[0].log_record.body == "chatter":
                chatter()
            return super().export(batch)

    def chatter():
        app.logger_provider.get_logger("app").emit(body="chatter")

    exporter = Flooded()
    app = Application(logs.BatchLogRecordProcessor(exporter, max_export_batch_size=1, schedule_delay_millis=60_000))
    chatter()
    app.run(3)
    try:
        assert app.outcome() == (3, {}, 0)
        sent = len(exporter.get_finished_logs())
        eventually(lambda: len(exporter.get_finished_logs()) > sent + 3)
    finally:
        exporter.is_flooded = False
