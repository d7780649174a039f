import os

import pytest

from agent_capture.console import ConsoleRecordExporter
from agent_capture.sdk import logs
from agent_capture.sdk.exporters import exporters_from_environment
from agent_capture.sdk.otlp import isolated_exporter
from agent_capture.settings import resolve
from tests.support.receivers import PROTOCOLS, receiver


def send(exporter, body="hello"):
    provider = logs.private_logger_provider(shutdown_on_exit=False)
    provider.add_log_record_processor(logs.SimpleLogRecordProcessor(exporter))
    provider.get_logger("test").emit(body=body)
    provider.shutdown()


@pytest.mark.parametrize("headers", [{}, {"X-Team": "ours"}])
@pytest.mark.parametrize("signal", ["", "LOGS_"])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_an_isolated_exporter_takes_nothing_from_the_environment(protocol, signal, headers, monkeypatch):
    with receiver(protocol) as main, receiver(protocol) as own:
        standard = {"ENDPOINT": main.endpoint, "HEADERS": "authorization=main-secret", "INSECURE": "false"}
        files = dict.fromkeys(("CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY"), "/no/such/file")
        for name, value in (standard | files).items():
            monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{signal}{name}", value)
        for transport in ("HTTP", "GRPC"):
            monkeypatch.setenv(f"OTEL_PYTHON_EXPORTER_OTLP_{transport}_{signal}CREDENTIAL_PROVIDER", "not-installed")
        with monkeypatch.context() as frozen:
            frozen.setattr(os, "putenv", None)
            frozen.setattr(os, "unsetenv", None)
            send(isolated_exporter(own.endpoint, protocol, headers))
    (request,) = own.requests
    assert [log.body.string_value for log in own.logs()] == ["hello"]
    assert request.headers.get("x-team") == headers.get("X-Team")
    assert "main-secret" not in str(request.headers)
    assert main.requests == []


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_tls_reads_none_of_the_main_back_ends_files(protocol, monkeypatch, caplog):
    for name in ("CERTIFICATE", "LOGS_CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY"):
        monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name}", "/no/such/file")
    with receiver(protocol) as own:
        isolated_exporter(own.endpoint.replace("http:", "https:"), protocol).shutdown()
    assert caplog.records == []


@pytest.mark.parametrize(
    ("path", "expected"), [("", "/v1/logs"), ("/", "/v1/logs"), ("/v1/logs", "/v1/logs"), ("/a?b=c", "/a/v1/logs?b=c")]
)
def test_the_endpoint_is_a_base_url(path, expected):
    with receiver() as own:
        send(isolated_exporter(own.endpoint + path))
    assert [(sent.path, sent.headers["content-type"]) for sent in own.requests] == [
        (expected, "application/x-protobuf")
    ]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_an_exporter_outlives_the_first_set_up_that_used_it(protocol):
    with receiver(protocol) as own:
        exporter = isolated_exporter(own.endpoint, protocol)
        send(exporter)
        send(exporter)
    assert len(own.logs()) == 2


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
        {"OTEL_LOGS_EXPORTER": "None", "OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:1"},
    ],
)
def test_no_exporter_unless_one_is_asked_for(environ, monkeypatch):
    for name, value in environ.items():
        monkeypatch.setenv(name, value)
    assert exporters_from_environment() == []


@pytest.mark.parametrize(("protocol", "variable"), [("http/protobuf", ""), ("grpc", "grpc")])
def test_the_standard_endpoint_is_enough(protocol, variable, monkeypatch):
    with receiver(protocol) as main:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", main.endpoint)
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", variable)
        (exporter,) = exporters_from_environment()
        send(exporter)
    assert len(main.logs()) == 1


def test_exporters_by_name_and_one_that_is_unknown(monkeypatch, caplog):
    monkeypatch.setenv("OTEL_LOGS_EXPORTER", "agent_capture_console, consol, console")
    kinds = [type(exporter) for exporter in exporters_from_environment()]
    assert kinds == [ConsoleRecordExporter, logs.ConsoleLogRecordExporter]
    assert "'consol' (OTEL_LOGS_EXPORTER)" in caplog.text
