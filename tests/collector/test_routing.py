import pytest

from tests.collector import output
from tests.collector.application import CANARY, SPANS_PER_RUN, Application, log_exporter, prose
from tests.collector.servers import ROUTING, Collector, wait_until


@pytest.fixture
def back_end(tmp_path):
    """It is down until a test starts it."""
    collector = Collector(tmp_path / "back-end", "local.yaml")
    yield collector
    collector.kill()


def test_what_was_accepted_survives_a_dead_back_end_and_sigkill(tmp_path, back_end):
    emitted = []
    with Collector(tmp_path / "yours", *ROUTING, RECORDS_ENDPOINT=back_end.endpoints["http/protobuf"]) as yours:
        for protocol in ("grpc", "http/protobuf"):
            with Application(yours, protocol) as app:
                for number in range(500):
                    app.run(f"{number} {prose(2000)}")
                    if number % 20 == 0:
                        app.tracers.force_flush()
            emitted += app.records()
            yours.kill()
            yours.start()
        back_end.start()
        arrivals = output.Arrivals(back_end.records_file)
        wait_until(lambda: len(arrivals.ids()) == 1000, "the queue to drain")

    assert {record.id: record for record in output.records(back_end.records_file)} == {r.id: r for r in emitted}


def test_all_else_is_left_alone(tmp_path, back_end):
    back_end.start()
    with Collector(tmp_path / "yours", *ROUTING, RECORDS_ENDPOINT=back_end.endpoints["http/protobuf"]) as yours:
        with Application(yours) as app:
            app.run("Hello", fail=True)
            app.log("served")
        wait_until(output.Arrivals(back_end.records_file).ids, "the record")
        yours.stop()
    back_end.stop()

    assert output.bodies(yours.telemetry_file) == ["served"]
    assert len(output.spans(yours.telemetry_file)) == SPANS_PER_RUN
    assert CANARY not in yours.telemetry_file.read_text()
    assert output.records(back_end.records_file) == app.records()
    assert back_end.telemetry_file.read_text() == ""


def test_a_full_queue_refuses_records_and_the_sender_keeps_them_until_there_is_room(tmp_path, back_end):
    variables = {"RECORDS_ENDPOINT": back_end.endpoints["http/protobuf"], "RECORDS_QUEUE_BYTES": 250_000}
    with Collector(tmp_path / "yours", *ROUTING, **variables) as yours:
        with Application(yours, record_exporter=log_exporter(yours, "grpc", timeout=3)) as app:
            for _ in range(2):
                app.run(prose(100_000))
                assert app.tracers.force_flush()
            app.run(prose(100_000))
            wait_until(lambda: "send_retry" in app.capture.stats.problems, "the third record to be refused")
            assert (app.capture.stats.emitted, app.capture.stats.pending) == (2, 1)
            back_end.start()
        assert (app.capture.stats.emitted, app.capture.stats.dropped) == (3, {})
        arrivals = output.Arrivals(back_end.records_file)
        wait_until(lambda: len(arrivals.ids()) == 3, "the queue to drain")
