"""With a store, records outlast an outage and the process."""

import json
import os
import stat

import pytest
import requests

from agent_capture import LocalCaptureStore
from agent_capture.otlp.client import connect
from agent_capture.sdk import logs
from agent_capture.sdk.exporters import client_for
from agent_capture.stores import outbox
from agent_capture.stores.files import atomic_write, locked
from tests.support.delivery import Application, batching, come_back, go_down
from tests.support.programs import program
from tests.support.receivers import attributes, receiver
from tests.support.runs import SECRET, keep_all


@pytest.fixture
def backend():
    with receiver() as backend:
        go_down(backend)
        yield backend


@pytest.fixture
def start(tmp_path, backend):
    def start(client=None, **settings):
        client = client or connect(backend.endpoint)
        return Application(record_exporter=client, store=LocalCaptureStore(tmp_path), **settings)

    return start


def batches(directory):
    return sorted(directory.glob("outbox/*/*.jsonl"))


def leave_behind(app, count=3):
    app.run(count)
    app.processor.shutdown()
    return app.processor.stats


def wait_until_refused(app, backend):
    assert not app.processor.force_flush(1)
    backend.wait_for(lambda backend: backend.refused)


def test_after_an_outage_each_record_arrives_once_and_nothing_is_left(start, backend, tmp_path):
    app = start()
    app.run(2)
    wait_until_refused(app, backend)
    app.run(2)
    assert {stat.S_IMODE(path.stat().st_mode) for path in batches(tmp_path)} == {0o600}
    come_back(backend)
    assert app.outcome() == (4, {}, 0)
    assert len({record.id for record in backend.records()}) == len(backend.records()) == 4
    assert not (tmp_path / "outbox").exists()


def test_after_a_restart_records_are_sent_with_no_new_run_and_by_one_process(start, backend, tmp_path):
    stats = leave_behind(start())
    assert (stats.emitted, stats.dropped, stats.pending) == (0, {}, 3)
    come_back(backend)
    later = [start(), start(), start()]
    backend.wait_for(lambda backend: len(backend.records()) >= 3)
    assert [app.outcome() for app in later] == [(0, {}, 0)] * 3
    assert len(backend.records()) == sum(app.processor.stats.resent for app in later) == 3
    assert not batches(tmp_path)


def test_a_living_process_keeps_its_own_records(start, backend):
    owner = start()
    owner.run()
    wait_until_refused(owner, backend)
    other = start()
    assert other.processor.force_flush()
    come_back(backend)
    assert (owner.outcome(), other.processor.stats.resent, len(backend.records())) == ((1, {}, 0), 0, 1)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_killed_process_leaves_its_records_even_while_its_child_lives(start, backend, tmp_path):
    source = f"""
        import signal
        set_providers()
        from agent_capture.otlp.client import connect
        store = agent_capture.LocalCaptureStore({str(tmp_path)!r})
        processor = agent_capture.install(record_exporter=connect({backend.endpoint!r}), store=store)
        runs.run(tracer)
        while "send_retry" not in processor.stats.problems:
            processor.force_flush(20)
        child = os.fork()
        if child == 0:
            os.close(1); os.close(2); time.sleep(30); os._exit(0)
        print(child, flush=True)
        os.kill(os.getpid(), signal.SIGKILL)
    """
    [child] = program(source, -9)
    try:
        come_back(backend)
        start()
        backend.wait_for(lambda backend: backend.records())
    finally:
        os.kill(int(child), 9)


def test_records_go_to_their_own_destination_only_and_day_files_never_go(start, backend, tmp_path):
    leave_behind(start(connect(backend.endpoint, headers={"tenant": "a"})))
    come_back(backend)
    with receiver() as elsewhere:
        for client in (connect(elsewhere.endpoint, headers={"tenant": "a"}), connect(backend.endpoint)):
            assert start(client).processor.force_flush()
        assert elsewhere.requests == backend.requests == []
    for _ in range(2):
        assert start(connect(backend.endpoint, headers={"tenant": "a"})).processor.force_flush()
    assert len(backend.records()) == 3


@pytest.mark.parametrize(("tenant", "warnings"), [("a", 0), ("b", 1)])
def test_records_that_wait_for_another_destination_are_warned_of_once(tenant, warnings, start, backend, caplog):
    leave_behind(start(connect(backend.endpoint, headers={"tenant": "a"})))
    come_back(backend)
    later = start(connect(backend.endpoint, headers={"tenant": tenant}))
    assert later.processor.force_flush() and later.processor.force_flush()
    assert caplog.text.count("records for another address or other credentials") == warnings


class Subclassed(logs.otlp_exporter_class("http/protobuf")):
    pass


@pytest.mark.parametrize("exporter", [Subclassed.__base__, Subclassed])
@pytest.mark.parametrize(
    "log_in",
    [
        lambda session, tenant: setattr(session, "auth", (tenant, "password")),
        lambda session, tenant: setattr(session, "auth", requests.auth.HTTPBasicAuth(tenant, "password")),
        lambda session, tenant: session.params.update(tenant=tenant),
        lambda session, tenant: session.headers.update(tenant=tenant),
    ],
)
def test_a_sessions_credentials_are_part_of_the_destination(exporter, log_in):
    def destination(tenant):
        session = requests.Session()
        log_in(session, tenant)
        return client_for(exporter(endpoint="http://127.0.0.1:1/v1/logs", session=session)).identity

    assert destination("a") == destination("a") != destination("b")


def test_a_record_waits_as_the_applications_processors_left_it(backend, tmp_path):
    class Scrubbing(logs.BatchLogRecordProcessor):
        def on_emit(self, log_record):
            record = log_record.log_record
            record.body, record.attributes = {"id": record.body["id"]}, {"team": ("a", "b")}
            super().on_emit(log_record)

    scrubbing = Scrubbing(batching(backend)._batch_processor._exporter)
    leave_behind(Application(scrubbing, store=LocalCaptureStore(tmp_path), redactor=keep_all), 1)
    come_back(backend)
    assert Application(batching(backend), store=LocalCaptureStore(tmp_path)).processor.force_flush()
    [log] = backend.logs()
    assert attributes(log.attributes) == {"team": ["a", "b"]} and len(log.trace_id) == 16
    assert SECRET.encode() not in backend.raw() and b"telemetry.sdk.name" in backend.raw()


def test_a_line_that_is_taken_out_meanwhile_is_not_sent(start, backend, tmp_path):
    app = start()
    app.run(name="forgotten")
    app.run(name="kept")
    wait_until_refused(app, backend)

    # Hold the sender inside a request, so that it has to look at the file again before its next one.
    def forget_then_refuse(request):
        for path in batches(tmp_path):
            with locked(path) as file, atomic_write(path) as new:
                new.writelines(line for line in file.readall().splitlines(True) if b"forgotten" not in line)
        come_back(backend)
        return 503, {}, b""

    backend.refuse = forget_then_refuse
    assert app.outcome() == (1, {"outbox_removed": 1}, 0)
    assert [record.agent_name for record in backend.records()] == ["kept"]


def test_a_torn_line_costs_no_other(start, backend, tmp_path):
    leave_behind(start())
    with batches(tmp_path)[-1].open("ab") as file:
        file.write(b'{"number": 9, "log": {"ev')
    come_back(backend)
    assert start().processor.force_flush()
    assert len(backend.records()) == 3


def test_each_line_names_its_run(start, tmp_path):
    leave_behind(start(), 1)
    [line] = map(json.loads, batches(tmp_path)[0].read_text().splitlines())
    assert line["invocationId"] == line["log"]["body"]["invocationId"]


def test_retention_covers_the_outbox(start, backend, tmp_path):
    leave_behind(start())
    for path in batches(tmp_path):
        os.utime(path, (0, 0))
    come_back(backend)
    app = start()
    assert app.processor.force_flush()
    assert (app.processor.stats.problems, batches(tmp_path), backend.requests) == ({"outbox_expired": 3}, [], [])


@pytest.mark.parametrize("problem", ["outbox_error", "outbox_full"])
def test_without_room_in_the_outbox_records_wait_in_memory(problem, start, backend, tmp_path, monkeypatch):
    if problem == "outbox_full":
        monkeypatch.setattr(outbox, "MAX_BYTES", 0)
    else:
        (tmp_path / "outbox").touch()
    come_back(backend)
    app = start()
    app.run(2)
    assert (app.outcome(), app.processor.stats.problems) == ((2, {}, 0), {problem: 2})


@pytest.mark.parametrize("setting", ["target", "_headers"])
def test_another_exporters_records_wait_for_one_with_the_same_settings(setting, tmp_path):
    class Vendor(logs.InMemoryLogRecordExporter):
        def __init__(self, tenant, is_up):
            super().__init__()
            self.is_up = is_up
            setattr(self, setting, tenant if setting == "target" else {"tenant": tenant})

        def export(self, batch):
            return super().export(batch) if self.is_up else logs.LogRecordExportResult.FAILURE

    leave_behind(Application(record_exporter=Vendor("a", False), store=LocalCaptureStore(tmp_path)))
    for tenant, expected in [("b", 0), ("a", 3)]:
        exporter = Vendor(tenant, True)
        assert Application(record_exporter=exporter, store=LocalCaptureStore(tmp_path)).processor.force_flush()
        assert len(exporter.get_finished_logs()) == expected


def test_a_batch_that_cannot_be_read_for_a_moment_is_still_sent(start, backend, monkeypatch):
    read, errors = outbox.Outbox.read, [OSError("too many open files")]

    def read_or_fail(box, batch):
        if errors:
            raise errors.pop()
        return read(box, batch)

    monkeypatch.setattr(outbox.Outbox, "read", read_or_fail)
    come_back(backend)
    app = start()
    app.run()
    assert (app.outcome(), len(backend.records())) == ((1, {}, 0), 1)
