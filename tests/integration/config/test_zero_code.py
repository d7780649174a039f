import json
import re
from functools import partial
from pathlib import Path

import pytest
import yaml

from tests.frameworks.environments import python_with
from tests.support.receivers import GrpcReceiver, attributes

CANARY = b"CANARY"
PAGE = (Path(__file__).parents[3] / "docs" / "configuration.md").read_text()
PAGE_ENDPOINT = "http://localhost:4318"


def blocks(language, backend):
    found = re.findall(f"```{language}\n(.*?)```", PAGE, re.DOTALL)
    assert PAGE_ENDPOINT in found[0]
    return [block.replace(PAGE_ENDPOINT, backend.endpoint) for block in found]


def assert_guarded(server):
    assert len(server.spans()) == 6
    assert any(attributes(span.attributes).get("gen_ai.usage.input_tokens") for span in server.spans())
    assert not [request.path for request in server.requests if "logs" not in request.path and CANARY in request.body]


def assert_structure_only(server):
    assert [(record.status, record.content) for record in server.records()] == [
        ("completed", "omitted"),
        ("failed", "omitted"),
    ]
    assert CANARY not in server.raw()


def assert_failure_kept_with_content(server):
    (record,) = server.records()
    assert (record.agent_name, record.status, record.reasons) == ("weather", "failed", ("rule",))
    assert (record.input_text, record.content) == ("refuse CANARY-error", "redacted")


@pytest.fixture
def with_file(launch, tmp_path, backend, separate):
    """Runs with the page's file, where `section` replaces our part of it."""

    def run(section=None, **options):
        (text,) = blocks("yaml", backend)
        if section is not None:
            text = text.partition("    agent_capture:")[0] + f"    {section}\n"
        (tmp_path / "otel.yaml").write_text(text)
        environ = {"OTEL_CONFIG_FILE": "otel.yaml", "OTEL_EXPORTER_OTLP_ENDPOINT": separate.endpoint}
        done = launch(environ=environ, **options)
        assert separate.requests == [], "the file alone says where telemetry goes"
        return done

    return run


def test_installing_the_package_is_enough(launch, backend):
    assert launch().stderr == ""
    assert_guarded(backend)
    assert_structure_only(backend)


def test_the_variables_on_the_page(launch, backend):
    (commands,) = blocks("sh", backend)
    launch(commands)
    assert_guarded(backend)
    assert_failure_kept_with_content(backend)


def test_the_file_on_the_page(with_file, backend):
    assert "agent_capture" not in with_file().stderr
    assert_guarded(backend)
    assert_failure_kept_with_content(backend)


def test_the_distros_default_of_grpc(launch):
    with GrpcReceiver() as server:
        launch(environ={"OTEL_EXPORTER_OTLP_ENDPOINT": server.endpoint, "OTEL_EXPORTER_OTLP_PROTOCOL": None})
    assert_guarded(server)
    assert_structure_only(server)


def test_the_console_exporter_by_name(launch):
    printed = launch(environ={"OTEL_LOGS_EXPORTER": "agent_capture_console"}).stdout
    assert "completed  weather" in printed and "failed (RuntimeError)  weather" in printed


@pytest.mark.parametrize(
    ("name", "value"),
    [("REDACTOR", "maks"), ("SAMPLE_RATE", "ten"), ("DEBUG_EXPORTER", "otlp"), ("RULE", "quits:rule")],
)
def test_a_mistake_leaves_the_application_running_and_sends_no_content(name, value, launch, backend, tmp_path):
    (tmp_path / "quits.py").write_text("raise SystemExit(3)")
    done = launch(**{"REDACTOR": "mask", "KEEP_ATTRIBUTES": "*", name: value})
    (error,) = done.stderr.splitlines()
    assert f"OTEL_AGENT_CAPTURE_{name} " in error
    assert_guarded(backend)
    assert_structure_only(backend)


def test_switched_off_the_guard_stays_on(launch, backend):
    launch(ENABLED="false", REDACTOR="mask")
    assert_guarded(backend)
    assert backend.records() == []


@pytest.mark.parametrize("off", ["false", '"${CAPTURE:-off}"'])
def test_switched_off_in_the_file(off, with_file, backend):
    with_file(f"agent_capture: {{enabled: {off}, redactor: mask}}")
    assert_guarded(backend)
    assert backend.records() == []


@pytest.mark.parametrize(
    ("key", "value"), [("sample_rat", "0.5"), ("sample_rate", '"${RATE:-5}"'), ("debug_exporter", "otlp")]
)
def test_a_mistake_in_the_file(key, value, with_file, backend):
    done = with_file(f"agent_capture: {{redactor: mask, {key}: {value}}}")
    (error,) = [line for line in done.stderr.splitlines() if "agent_capture" in line]
    assert f"agent_capture.{key} " in error
    assert_guarded(backend)
    assert_structure_only(backend)


def test_the_switch_in_a_json_file_with_tabs(launch, backend, tmp_path):
    document = yaml.safe_load(blocks("yaml", backend)[0])
    document["instrumentation/development"]["python"]["agent_capture"]["enabled"] = False
    (tmp_path / "otel.json").write_text(json.dumps(document, indent="\t"))
    launch(environ={"OTEL_CONFIG_FILE": "otel.json"})
    assert_guarded(backend)
    assert backend.records() == []


def test_install_in_code_guards_when_the_sdk_stops_halfway_through_its_file(launch, backend, tmp_path):
    text = blocks("yaml", backend)[0]
    before, _, after = text.rpartition("otlp_http")
    (tmp_path / "otel.yaml").write_text(f"{before}otlp_htp{after}")
    (tmp_path / "main.py").write_text("import agent_capture; agent_capture.install(); import app")
    assert "otlp_htp" in launch("opentelemetry-instrument python main.py", {"OTEL_CONFIG_FILE": "otel.yaml"}).stderr
    assert_guarded(backend)


def test_a_misspelt_section_leaves_the_guard_on(with_file, backend):
    assert "agent-capture" in with_file("agent-capture: {redactor: mask}").stderr
    assert_guarded(backend)
    assert_structure_only(backend)


def test_the_file_beats_the_variables(with_file, backend):
    with_file("agent_capture: {sample_rate: 0}", SAMPLE_RATE="1", RULE="unsuccessful", REDACTOR="mask")
    assert_failure_kept_with_content(backend)


def test_a_rule_in_the_working_directory(launch, backend, tmp_path):
    (tmp_path / "capture_rules.py").write_text("async def asked_by_ada(event): return 'ada@' in event.input_text")
    launch(RULE="capture_rules:asked_by_ada")
    assert [(record.status, record.reasons) for record in backend.records()] == [("completed", ("rule",))]


def test_disabling_the_instrumentation_removes_the_guard_too(launch, backend):
    launch(environ={"OTEL_PYTHON_DISABLED_INSTRUMENTATIONS": "flask, agent_capture"})
    assert CANARY in backend.raw()
    assert backend.records() == []


def test_disabling_every_instrumentation_leaves_the_guard_on(launch, backend):
    launch(environ={"OTEL_PYTHON_DISABLED_INSTRUMENTATIONS": "*"})
    assert_guarded(backend)


def test_splunks_distro(launch, with_file, backend):
    python = python_with("config-splunk", ["splunk-opentelemetry==2.13.2", "pydantic-ai-slim==2.85.0"])
    for start in (partial(launch, RULE="unsuccessful", REDACTOR="mask"), with_file):
        backend.requests.clear()
        start(python=python)
        assert b"splunk-opentelemetry" in backend.raw()
        assert_guarded(backend)
        assert_failure_kept_with_content(backend)


VENDOR_DISTRO = """
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.distro import BaseDistro
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

class Distro(BaseDistro):
    def _configure(self, **kwargs):
        pass

    def load_instrumentor(self, entry_point, **kwargs):
        entry_point.load()().instrument(response_hook=print, **kwargs)

class Configurator:
    def configure(self, **kwargs):
        trace.set_tracer_provider(TracerProvider())
        trace.get_tracer_provider().add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
"""


def test_a_vendors_distro_that_makes_no_logger_provider(launch, backend, tmp_path):
    (tmp_path / "acme.py").write_text(VENDOR_DISTRO)
    (metadata := tmp_path / "acme-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: acme\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(
        "[opentelemetry_distro]\nacme = acme:Distro\n[opentelemetry_configurator]\nacme = acme:Configurator\n"
    )
    launch(environ={"OTEL_PYTHON_DISTRO": "acme", "OTEL_PYTHON_CONFIGURATOR": "acme"}, RULE="failed", REDACTOR="mask")
    assert_guarded(backend)
    assert_failure_kept_with_content(backend)


@pytest.mark.parametrize("mistake", [{"OTEL_BLRP_MAX_QUEUE_SIZE": "256"}, {"OTEL_PYTHON_ID_GENERATOR": "absent"}])
def test_a_mistake_in_the_sdks_own_settings_leaves_the_guard_on(mistake, launch, backend, vendor):
    done = launch(f"opentelemetry-instrument python app.py phoenix {vendor.endpoint}", mistake)
    assert "Failed to auto initialize" in done.stderr
    assert_guarded(vendor)
    assert CANARY not in backend.raw()


NO_CONFIGURATOR = {"OTEL_PYTHON_CONFIGURATOR": "none"}


@pytest.mark.parametrize(
    ("name", "environ"),
    [(name, {}) for name in ("logfire", "langfuse", "phoenix")]
    + [(name, NO_CONFIGURATOR) for name in ("logfire", "langfuse", "phoenix", "adk")],
)
def test_a_provider_that_a_vendor_makes_later(name, environ, launch, backend, vendor, separate):
    command = f"opentelemetry-instrument python app.py {name} {vendor.endpoint}"
    launch(command, environ, RULE="unsuccessful", REDACTOR="mask", RECORD_ENDPOINT=separate.endpoint)
    assert_guarded(vendor)
    assert CANARY not in backend.raw() + vendor.raw()
    assert_failure_kept_with_content(separate)


IN_CODE = """
import runpy
import agent_capture
from opentelemetry.exporter.otlp.proto.http._log_exporter import OTLPLogExporter

agent_capture.install(
    rule=lambda event: event.failed,
    redactor="mask",
    record_exporter=OTLPLogExporter("{endpoint}/v1/logs", headers={{"authorization": "its-own"}}),
    trusted_processors=["LangfuseSpanProcessor"],
)
runpy.run_path("app.py")
"""


@pytest.mark.parametrize("script", ["app.py", "in_code.py"])
def test_langfuse_as_a_trusted_processor(script, launch, backend, vendor, separate, tmp_path):
    (tmp_path / "in_code.py").write_text(IN_CODE.format(endpoint=separate.endpoint))
    variables = {
        "TRUSTED_PROCESSORS": "LangfuseSpanProcessor",
        "RULE": "unsuccessful",
        "REDACTOR": "mask",
        "RECORD_ENDPOINT": separate.endpoint,
    }
    launch(
        f"opentelemetry-instrument python {script} langfuse {vendor.endpoint}",
        {"OTEL_EXPORTER_OTLP_HEADERS": "authorization=main-secret"},
        **(variables if script == "app.py" else {}),
    )
    for part in (b"input", b"argument", b"result", b"output", b"error"):
        assert b"CANARY-" + part in vendor.raw()
    assert_guarded(backend)
    assert CANARY not in backend.raw()
    assert_failure_kept_with_content(separate)
    assert "main-secret" not in str(separate.requests[0].headers)


def test_the_demo(launch):
    demo = Path(__file__).parents[3] / "examples" / "demo.py"
    printed = launch(f"python {demo} && echo the application ran to its end").stdout
    assert printed.count("The record") == 3 and "failed (ModelHTTPError)" in printed and "(ToolRetryError)" in printed
    sent, exported, recorded = map(int, re.findall(r"^  the \d+ .* (\d+)$", printed, re.MULTILINE))
    assert sent > 0 == exported == recorded
