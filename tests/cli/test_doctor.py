from pathlib import Path

import pytest

from agent_capture.sdk import span_gate


@pytest.fixture
def doctor(cli, monkeypatch):
    def run(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name if name.startswith(("OTEL_", "OPEN")) else f"OTEL_AGENT_CAPTURE_{name}", value)
        result = cli("doctor", "--json")
        assert "SECRET" not in result.out + result.err
        assert result.code == any(row["kind"] == "problem" for row in result.json)
        return {(row["kind"], row["name"]): row["value"] for row in result.json}

    return run


def test_the_table(cli):
    result = cli("doctor")
    assert result.code == 0 and "keeping every run, as structure only" in result.out
    assert result.out.split()[-3:] == ["guard", "self-test", "passed"]


def test_the_settings_in_effect_without_their_secrets(doctor):
    rows = doctor(
        RULE="unsuccessful,tool_error",
        REDACTOR="mask",
        STORE_DIRECTORY="store",
        RECORD_ENDPOINT="http://user:SECRET@127.0.0.1:1/SECRET?key=SECRET",
        RECORD_HEADERS="authorization=Bearer SECRET",
        OTEL_EXPORTER_OTLP_ENDPOINT="user:SECRET@127.0.0.1:2",
        OTEL_EXPORTER_OTLP_LOGS_ENDPOINT="http://user:SECRET/x@127.0.0.1:3",
        OTEL_EXPORTER_OTLP_HEADERS="key=SECRET",
    )
    assert rows["setting", "OTEL_AGENT_CAPTURE_RULE"] == "unsuccessful, tool_error"
    assert rows["setting", "OTEL_AGENT_CAPTURE_RECORD_ENDPOINT"] == "http://127.0.0.1:1"
    assert rows["setting", "OTEL_EXPORTER_OTLP_ENDPOINT"] == "127.0.0.1:2"
    assert "with content redacted" in rows["setting", "in effect"]
    assert not Path("store").exists()


@pytest.mark.parametrize(
    ("endpoint", "shown"),
    [
        ("http://[::1]:9/v1/logs", "http://[::1]:9"),
        ("https://otlp.invalid", "https://otlp.invalid"),
        ("Authorization=Bearer SECRET", "not a plain URL, and not shown"),
        ("sk-SECRET", "not a plain URL, and not shown"),
        ("https://SECRET/more@otlp.invalid", "not a plain URL, and not shown"),
    ],
)
def test_of_an_endpoint_only_the_origin_is_shown(doctor, endpoint, shown):
    assert doctor(OTEL_EXPORTER_OTLP_ENDPOINT=endpoint)["setting", "OTEL_EXPORTER_OTLP_ENDPOINT"] == shown


def test_a_variable_that_is_not_utf_8(doctor):
    assert doctor(STORE_DIRECTORY="/tmp/caf\udce9")["setting", "OTEL_AGENT_CAPTURE_STORE_DIRECTORY"] == "/tmp/caf\ufffd"


def test_a_mistake_is_named_with_what_follows_from_it(doctor):
    rows = doctor(REDACTOR="mask", DEBUG_HEADERS="Bearer SECRET")
    assert "OTEL_AGENT_CAPTURE_DEBUG_HEADERS must be" in rows["problem", "settings"]
    assert "structure only" in rows["setting", "in effect"]


@pytest.mark.parametrize(
    ("name", "value", "problem"),
    [
        ("OTEL_SDK_DISABLED", "true", "OTEL_SDK_DISABLED"),
        ("OTEL_PYTHON_DISABLED_INSTRUMENTATIONS", "redis,agent_capture", "OTEL_PYTHON_DISABLED_INSTRUMENTATIONS"),
        ("OTEL_CONFIG_FILE", "missing.yaml", "settings"),
        ("STORE_DIRECTORY", f"{__file__}/below", "OTEL_AGENT_CAPTURE_STORE_DIRECTORY"),
    ],
)
def test_other_problems(doctor, name, value, problem):
    assert ("problem", problem) in doctor(**{name: value})


def test_instrumentations_and_their_switches(doctor, tmp_path, monkeypatch):
    for name in ("openinference_instrumentation_llama_index", "opentelemetry-instrumentation-redis", "google-adk"):
        (folder := tmp_path / f"{name}-9.9.dist-info").mkdir()
        (folder / "METADATA").write_text(f"Name: {name}\nVersion: 9.9\n")
    monkeypatch.syspath_prepend(tmp_path)
    rows = {name: value for (_, name), value in doctor(OPENINFERENCE_HIDE_INPUTS="true").items() if "9.9" in name}
    assert rows.keys() == {"google-adk 9.9", "openinference-instrumentation-llama-index 9.9"}
    assert rows["google-adk 9.9"].endswith("CAPTURE_MESSAGE_CONTENT=SPAN_ONLY (now unset)")
    assert rows["openinference-instrumentation-llama-index 9.9"].endswith("(now OPENINFERENCE_HIDE_INPUTS=true)")


def test_a_guard_that_does_not_work_is_found(doctor, monkeypatch):
    monkeypatch.setattr(span_gate.SpanGate, "on_end", lambda gate, span: gate._recipients.on_end(span))
    assert doctor()["problem", "self-test"] == "a payload is visible at span end"


def test_it_says_where_the_guard_cannot_start_early(doctor, monkeypatch, tmp_path):
    assert ("warning", "start-up") not in doctor()
    monkeypatch.setattr("site.getsitepackages", lambda: [str(tmp_path)])
    monkeypatch.setattr("site.getusersitepackages", lambda: str(tmp_path))
    assert "no guard after a mistake" in doctor()["warning", "start-up"]


def test_it_names_an_upload_that_goes_round_the_guard(doctor):
    variable = "OTEL_INSTRUMENTATION_GENAI_COMPLETION_HOOK"
    assert "uploads" in doctor(**{variable: "upload"})["warning", variable]
