import random
import socket
import time

from agent_capture import Limits
from tests.collector import output
from tests.collector.application import Application, prose
from tests.collector.servers import FROM_KAFKA, TO_KAFKA, Collector, wait_until


def by_id(records):
    return {record.id: record for record in records}


def per_second(count, started):
    return f"{count / (time.monotonic() - started):,.0f}"


def consumed(directory, topic, count):
    """Start the second tier, and return its records once `count` are there."""
    with Collector(directory, *FROM_KAFKA, **topic) as consumer:
        arrivals = output.Arrivals(consumer.records_file)
        wait_until(lambda: len(arrivals.ids()) >= count, f"{count} records")
        consumer.stop()
    return by_id(output.records(consumer.records_file))


def test_10000_records_pass_through_two_collectors_and_a_broker(tmp_path, kafka, figure):
    topic, texts = kafka.topic("many"), [prose(2000) for _ in range(10_000)]
    with (
        Collector(tmp_path / "first", *TO_KAFKA, **topic) as first,
        Collector(tmp_path / "second", *FROM_KAFKA, **topic) as second,
    ):
        arrivals = output.Arrivals(second.records_file)
        started = time.monotonic()
        with Application(first) as app:
            for text in texts:
                app.run(text)
        wait_until(lambda: len(arrivals.ids()) == 10_000, "every record")
        figure(f"2 KB records a second through Kafka, from one process's runs: {per_second(10_000, started)}")
        assert by_id(output.records(second.records_file)) == by_id(app.records())

        requests, started = app.otlp_requests(), time.monotonic()
        for request in requests:
            first.post("/v1/logs", request, "x-protobuf")
        wait_until(lambda: len(arrivals.ids_with_repeats()) >= 20_000, "every record again")
        figure(f"2 KB records a second through Kafka, already encoded: {per_second(10_000, started)}")


def test_the_largest_records_fit_a_default_broker_even_if_they_hardly_compress(tmp_path, kafka):
    topic, rng = kafka.topic("large"), random.Random(0)
    alphabet = [chr(code) for code in (*range(0x21, 0x7F), *range(0x410, 0x450), *range(0x4E00, 0x4E40))]
    with Collector(tmp_path / "first", *TO_KAFKA, **topic) as first:
        with Application(first) as app:
            for size in (Limits().max_record_bytes, 500_000, 600_000, 100_000, Limits().max_record_bytes, 10):
                app.run("Hello", answer="".join(rng.choices(alphabet, k=size)))
        assert app.records()[0].truncated
        assert consumed(tmp_path / "second", topic, 6) == by_id(app.records())


def test_no_offset_is_committed_while_clickhouse_is_down(tmp_path, kafka):
    topic = kafka.topic("waiting")
    # A port that is ours, and refuses every connection.
    with Collector(tmp_path / "first", *TO_KAFKA, **topic) as first, socket.socket() as down:
        down.bind(("127.0.0.1", 0))
        with Application(first) as app:
            for number in range(100):
                app.run(str(number))
        endpoint = f"tcp://127.0.0.1:{down.getsockname()[1]}"
        with Collector(tmp_path / "stuck", "kafka-to-clickhouse.yaml", **topic, CLICKHOUSE_ENDPOINT=endpoint) as stuck:
            wait_until(lambda: stuck.log().count("Exporting failed") >= 3, "three attempts to insert")
            stuck.stop()
        assert consumed(tmp_path / "second", topic, 100) == by_id(app.records())


def test_records_wait_on_disk_while_the_broker_is_down(tmp_path, kafka):
    topic = kafka.topic("outage")
    kafka.stop()
    with Collector(tmp_path / "first", *TO_KAFKA, **topic) as first:
        try:
            with Application(first) as app:
                for number in range(100):
                    app.run(str(number))
            first.kill()
            first.start()
        finally:
            kafka.start()
        assert consumed(tmp_path / "second", topic, 100) == by_id(app.records())
