"""Measures the bytes per record at each stage, and holds the table in docs/shipping.md to them."""

import re

import pytest

from agent_capture import default_redactor
from tests.collector import clickhouse, output
from tests.collector.application import Application, prose
from tests.collector.servers import CONFIGS, FROM_KAFKA, TO_KAFKA, Collector, wait_until

SIZES = {"Structure only": 0, "2 KB of text": 2000, "30 KB of text": 30_000}
RECORDS = 500


def documented(row):
    """The figures of each table that has this row."""
    page = (CONFIGS.parent / "docs" / "shipping.md").read_text()
    lines = re.findall(rf"^\| {row} \|(.*)\|$", page, re.MULTILINE)
    return [[float(cell.replace(",", "")) for cell in line.split("|")] for line in lines]


@pytest.mark.parametrize("row", SIZES)
def test_the_bytes_per_record_are_as_documented(tmp_path, kafka, figure, row):
    size = SIZES[row]
    topic = kafka.topic(f"sizing-{size}")
    with (
        Collector(tmp_path / "first", *TO_KAFKA, **topic) as first,
        Collector(tmp_path / "second", *FROM_KAFKA, **topic) as second,
    ):
        with Application(first, **({} if size else {"redactor": default_redactor})) as app:
            for _ in range(RECORDS):
                app.run(prose(size // 4), prose(size // 4), {"text": prose(size // 2)})
        arrivals = output.Arrivals(second.records_file)
        wait_until(lambda: len(arrivals.ids()) == RECORDS, "every record")
    with clickhouse.database(tmp_path / "clickhouse") as session:
        clickhouse.insert(session, second.records_file)
        in_table = int(session.query("SELECT sum(bytes_on_disk) FROM system.parts WHERE table = 'records'").bytes())
    in_topic = sum(path.stat().st_size for path in kafka.directory.glob(f"data/sizing-{size}-*/*.log"))

    totals = (sum(map(len, app.otlp_requests())), second.records_file.stat().st_size, in_topic, in_table)
    measured = [round(total / RECORDS) for total in totals]
    figure(f"Bytes per record in OTLP, the file, Kafka and ClickHouse: {measured} ({row})")
    assert documented(row)[0] == pytest.approx(measured, rel=0.2)


@pytest.mark.parametrize("row", SIZES)
def test_the_sizing_table_follows_from_them(row):
    (otlp, _, in_topic, in_table), sizing = documented(row)
    rate, day = 100, 86_400
    minutes_in_queue = 2**30 / (rate * otlp) / 60
    worked_out = [
        rate * otlp / 1e6,
        minutes_in_queue,
        rate * day * 3 * 3 * in_topic / 1e9,
        rate * day * 30 * in_table / 1e9,
    ]
    assert sizing == pytest.approx(worked_out, rel=0.05)
