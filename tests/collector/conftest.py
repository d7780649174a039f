import pytest

from tests.collector.servers import Collector, Kafka


@pytest.fixture
def local(tmp_path):
    with Collector(tmp_path / "local", "local.yaml") as collector:
        yield collector


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    with Kafka(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


@pytest.fixture
def figure(record_property):
    """Shows a measurement after the tests. Nothing is asserted about speed."""
    return lambda text: record_property("figure", text)


def pytest_terminal_summary(terminalreporter):
    for report in terminalreporter.getreports("passed"):
        for _, text in report.user_properties:
            terminalreporter.write_line(text)
