import sys

import pytest

from agent_capture.console import ConsoleRecordExporter
from agent_capture.otlp.encoding import LogData, PlainResource
from agent_capture.sdk import logs
from agent_capture.sdk.exporters import chosen_exporters, clients_from_environment
from agent_capture.settings import resolve
from tests.support.receivers import receiver


def send(client):
    client.export([LogData("greeting", "hello", {}, PlainResource({}), 1, 5)])


@pytest.mark.parametrize(
    "headers",
    [
        "Authorization=Basic%20YQ==, x-team = 7,",
        '"Authorization=Basic YQ==,x-team=7"',
        {"Authorization": "Basic YQ==", "x-team": 7},
        [{"name": "Authorization", "value": "Basic YQ=="}, {"name": "x-team", "value": "7"}],
    ],
)
def test_headers_in_each_form(headers):
    with receiver("grpc") as own:
        declared = {"record_endpoint": own.endpoint, "record_protocol": "gRPC", "record_headers": headers}
        send(resolve({}, declared, {}).record_exporter)
    assert (own.requests[0].headers["authorization"], own.requests[0].headers["x-team"]) == ("Basic YQ==", "7")


@pytest.mark.parametrize(
    "environ",
    [
        {},
        {"OTEL_LOGS_EXPORTER": " ", "OTEL_EXPORTER_OTLP_ENDPOINT": ""},
        {"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "http://127.0.0.1:1"},
        {"OTEL_CONFIG_FILE": "otel.yaml", "OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:1"},
        {"OTEL_LOGS_EXPORTER": "None", "OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:1"},
    ],
)
def test_no_exporter_unless_one_is_asked_for(environ, monkeypatch):
    for name, value in environ.items():
        monkeypatch.setenv(name, value)
    assert clients_from_environment() == []


@pytest.mark.parametrize(("protocol", "variable"), [("http/protobuf", ""), ("grpc", "grpc")])
def test_the_standard_endpoint_is_enough(protocol, variable, monkeypatch):
    with receiver(protocol) as main:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", main.endpoint)
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", variable)
        (exporter,) = clients_from_environment()
        send(exporter)
    assert len(main.logs()) == 1


def test_exporters_by_name_and_one_that_is_unknown(monkeypatch, caplog):
    monkeypatch.setenv("OTEL_LOGS_EXPORTER", "agent_capture_console, consol, console")
    kinds = [type(client._exporter) for client in clients_from_environment()]
    assert kinds == [ConsoleRecordExporter, logs.ConsoleLogRecordExporter]
    assert "'consol' (OTEL_LOGS_EXPORTER)" in caplog.text


def test_the_default_address_is_not_taken_from_a_distro(monkeypatch):
    monkeypatch.setenv("OTEL_LOGS_EXPORTER", "otlp,console")
    assert chosen_exporters() == ("otlp", "console")
    monkeypatch.setitem(sys.modules, "opentelemetry.instrumentation.distro", sys)
    assert chosen_exporters() == ("console",)
