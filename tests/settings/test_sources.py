import dataclasses
import functools
import logging
import sys
from datetime import timedelta

import pytest
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

from agent_capture import CaptureEvent, CaptureRecord, Limits, ToolActivity, redactors
from agent_capture.debug import ConsoleDebugCapture, FileDebugCapture, LogDebugCapture
from agent_capture.sdk.logs import InMemoryLogRecordExporter
from agent_capture.settings import TABLE, Keywords, Settings, resolve, resolve_flags, values
from agent_capture.stores.local import LocalCaptureStore

PREFIX = "OTEL_AGENT_CAPTURE_"
# Nothing is exported in this module, so nothing connects to it.
ENDPOINT = "http://127.0.0.1:1"


def variables(**values):
    return {PREFIX + name: value for name, value in values.items()}


def from_variables(**values):
    return resolve({}, {}, variables(**values))


def messages(caplog, level):
    return [record.getMessage() for record in caplog.records if record.levelno == level]


def event(status="completed", tool_error=False):
    return CaptureEvent("a", "i", "", "", None, status, "", "", (ToolActivity("t", error=tool_error),))


class Sink:
    def on_event(self, execution, section, turn_index, event):
        pass


EVERY_ROUTE = {
    "redactor": "keep_all",
    "conversation": True,
    "labels": ["tenant"],
    "pseudonym_key": "k" * 16,
    "hold": "2h",
    "debug": Sink(),
    "error_text": True,
    "keep_attributes": ["*"],
    "trusted_processors": ["SimpleSpanProcessor"],
    # It is never started, so it makes no directory.
    "store": LocalCaptureStore("unused"),
}


def assert_no_route_for_content(settings):
    assert settings.enabled
    assert [name for name in EVERY_ROUTE if getattr(settings, name) and name != "store"] == []


@pytest.fixture
def module(tmp_path, monkeypatch):
    """Writes `team_rules.py` in the working directory, which is not on the path."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    yield (tmp_path / "team_rules.py").write_text
    sys.modules.pop("team_rules", None)


def test_nothing_set_gives_the_defaults():
    assert resolve({"rule": None}, {}, {}) == Settings()


def test_code_beats_the_file_which_beats_the_environment():
    environ = variables(SAMPLE_RATE="0.1", ERROR_TEXT="true", KEEP_ATTRIBUTES="from.env")
    settings = resolve({"sample_rate": 0}, {"sample_rate": 0.2, "error_text": False}, environ)
    assert (settings.sample_rate, settings.error_text, settings.keep_attributes) == (0, False, ("from.env",))


def test_the_rate_defaults_to_zero_with_a_rule_from_any_layer():
    assert from_variables(RULE="unsuccessful").sample_rate == 0
    assert resolve({"rule": lambda event: True}, {}, {}).sample_rate == 0
    assert resolve({"rule": "tool_error"}, {}, variables(SAMPLE_RATE="0.5")).sample_rate == 0.5


@pytest.mark.parametrize("off", ["false", "0", "off", "no", " False ", '"OFF"'])
def test_the_switch_beats_code_and_file(off, caplog):
    settings = resolve(EVERY_ROUTE, {"enabled": True}, variables(ENABLED=off, RULE="not_imported:rule"))
    assert (settings.enabled, settings.debug, caplog.records) == (False, None, [])


@pytest.mark.parametrize(
    ("name", "typed", "expected"),
    [
        ("SAMPLE_RATE", " .25\r", 0.25),
        ("SAMPLE_RATE", "'1e-2'", 0.01),
        ("SAMPLE_RATE", "", 1),
        ("SAMPLE_RATE", '""', 1),
        ("ERROR_TEXT", "TRUE", True),
        ("REDACTOR", "  ", None),
        ("KEEP_ATTRIBUTES", '"app.*, Team.id,"', ("app.*", "Team.id")),
        ("KEEP_ATTRIBUTES", '"app.*", "team.id"', ("app.*", "team.id")),
        ("KEEP_ATTRIBUTES", '["app.*", "team.id"]', ("app.*", "team.id")),
        ("KEEP_ATTRIBUTES", "app.*\nteam.id", ("app.*", "team.id")),
        ("KEEP_ATTRIBUTES", "[ab].id,x.[yz]", ("[ab].id", "x.[yz]")),
        ("TRUSTED_PROCESSORS", "A , B", ("A", "B")),
        ("GUARD", " All", "all"),
        ("BARE_CALLS", "yes", True),
        ("LABELS", "tenant.id, user.tier,prompt_version,tenant.id", ("tenant.id", "user.tier", "prompt_version")),
        ("PSEUDONYM_KEY", '"0123456789abcdef"', b"0123456789abcdef"),
        ("CONTENT_PER_ISSUE", "20/h", (20, 3600)),
        ("CONTENT_PER_ISSUE", "5 / 10 Minutes", (5, 600)),
        ("CONTENT_PER_ISSUE", "off", None),
        ("HOLD", "off", None),
    ],
)
def test_values_as_people_type_them(name, typed, expected, caplog):
    assert getattr(from_variables(**{name: typed}), name.lower()) == expected
    assert caplog.records == []


def test_the_file_takes_yaml_types_and_loose_keys(caplog):
    declared = {"Sample-Rate": 1, "rule": ["Unsuccessful", "tool-error"], "keep_attributes": ["a.*"], "redactor": None}
    settings = resolve({}, declared | {"debug_exporter": False, "trusted_processors": []}, {})
    assert [settings.rule(each) for each in (event(), event("failed"), event(tool_error=True))] == [False, True, True]
    assert (settings.sample_rate, settings.keep_attributes, settings.debug, caplog.records) == (1, ("a.*",), None, [])


@pytest.mark.parametrize("name", [field.name for field in dataclasses.fields(Limits)])
def test_each_limit_has_a_variable(name):
    half = int(getattr(Limits(), name) // 2)
    assert from_variables(**{name.upper(): str(half)}).limits == Limits(**{name: half})


def test_limits_in_code_win_field_by_field():
    environ = variables(MAX_OPEN_RUNS="7", MAX_TOOL_CALLS="8")
    assert resolve({"limits": Limits(max_open_runs=5)}, {}, environ).limits == Limits(max_open_runs=5, max_tool_calls=8)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ENABLED", "flase"),
        ("RULE", "unsucessful"),
        ("RULE", ","),
        ("RULE", "no_such_module:rule"),
        ("RULE", "os:no_such_name"),
        ("RULE", "os:sep"),
        ("RULE", ":"),
        ("REDACTOR", "maks"),
        ("REDACTOR", "mask,pathlib:Path"),
        *(("SAMPLE_RATE", rate) for rate in ("10%", "0,5", "1.5", "-1", "nan")),
        ("STORE_DIRECTORY", __file__),
        ("RETENTION_DAYS", "0"),
        ("RETENTION_DAYS", "1.5"),
        ("RECORD_ENDPOINT", "collector:4318"),
        ("RECORD_ENDPOINT", "http://collector:port"),
        ("RECORD_PROTOCOL", "http/json"),
        ("RECORD_HEADERS", "set=but-no-endpoint"),
        ("ERROR_TEXT", "maybe"),
        ("DEBUG_EXPORTER", "stdout"),
        ("MAX_MEMORY_BYTES", "64MB"),
        ("MAX_JSON_DEPTH", "65"),
        ("RUN_TIMEOUT_SECONDS", "inf"),
        ("GUARD", "everything"),
        ("BARE_CALLS", "sure"),
        *(("LABELS", key) for key in ("user.id", "metadata.userId", "gen_ai.conversation.id", "thread_id", "app.*")),
        *(("LABELS", key) for key in ("input.value", "gen_ai.prompt.0.content", "app.userMessage", "user.email")),
        ("PSEUDONYM_KEY", "short"),
        *(("CONTENT_PER_ISSUE", quota) for quota in ("20", "20/fortnight", "-1/h", "1.5/h", "20/0h", "/h")),
        *(("HOLD", time) for time in ("2", "soon", "-2h", "500ms")),
        ("MAX_HELD_BYTES", "1GB"),
    ],
)
def test_a_bad_variable_is_named_once_and_closes_every_route(name, value, caplog):
    for _ in range(2):
        assert_no_route_for_content(resolve(EVERY_ROUTE, {}, variables(**{name: value})))
    (error,) = messages(caplog, logging.ERROR)
    assert PREFIX + name in error


@pytest.mark.parametrize(("kind", "missing"), [("otlp", "DEBUG_ENDPOINT"), ("file", "DEBUG_DIRECTORY")])
def test_a_debug_exporter_needs_its_destination(kind, missing, caplog):
    environ = variables(DEBUG_EXPORTER=kind, REDACTOR="mask") | {"OTEL_EXPORTER_OTLP_ENDPOINT": ENDPOINT}
    assert_no_route_for_content(resolve({}, {}, environ))
    (error,) = messages(caplog, logging.ERROR)
    assert PREFIX + missing in error


@pytest.mark.parametrize("declared", [{"redacter": "mask"}, {"sample_rate": True}, {"rule": {"a": 1}}, {7: 1}])
def test_a_bad_key_in_the_file_closes_every_route(declared, caplog):
    assert_no_route_for_content(resolve(EVERY_ROUTE, declared, {}))
    (error,) = messages(caplog, logging.ERROR)
    assert f"agent_capture.{next(iter(declared))} " in error


@pytest.mark.parametrize(
    "wrong",
    [
        {"RECORD_HEADERS": "Authorization: Bearer s3cret"},
        {"RECORD_HEADERS": "a=s3cret%0D%0Ab"},
        {"RECORD_HEADERS": "bad name=s3cret"},
        {"RECORD_ENDPOINT": "user:s3cret@host"},
    ],
)
def test_an_error_holds_no_secret(wrong, caplog):
    assert from_variables(**{"RECORD_ENDPOINT": ENDPOINT} | wrong).record_exporter is None
    assert len(caplog.records) == 1
    assert "s3cret" not in caplog.text


def test_a_mistake_leaves_the_rule_and_the_store(tmp_path):
    settings = from_variables(REDACTOR="maks", RULE="unsuccessful", STORE_DIRECTORY=str(tmp_path))
    assert settings.rule(event("failed"))
    assert isinstance(settings.store, LocalCaptureStore)


def test_a_mistyped_retention_deletes_nothing(tmp_path):
    assert from_variables(STORE_DIRECTORY=str(tmp_path), RETENTION_DAYS="365d").store is None


@pytest.mark.parametrize(
    ("typed", "meant"), [("ENABLE", "ENABLED"), ("DISABLED", "ENABLED"), ("RECORDS_ENDPONT", "RECORD_ENDPOINT")]
)
def test_a_misspelt_variable_closes_every_route(typed, meant, caplog):
    assert_no_route_for_content(resolve(EVERY_ROUTE, {}, variables(**{typed: "1"})))
    (error,) = messages(caplog, logging.ERROR)
    assert f"{PREFIX}{typed} " in error and f"{PREFIX}{meant}?" in error


@pytest.mark.parametrize(
    "name", ["PORT", "SERVICE_HOST", "SERVICE_PORT", "SERVICE_PORT_OTLP", "PORT_4317_TCP", "PORT_4317_TCP_PROTO"]
)
def test_a_variable_of_kubernetes_is_only_warned_of_once(name, caplog):
    for _ in range(2):
        assert from_variables(**{name: "1"}, REDACTOR="mask").redactor is not None
    (warning,) = messages(caplog, logging.WARNING)
    assert PREFIX + name in warning


def test_what_was_built_is_reused_until_its_variables_change(tmp_path):
    given = {"STORE_DIRECTORY": str(tmp_path), "RECORD_ENDPOINT": ENDPOINT, "DEBUG_EXPORTER": "console"}
    first, second = from_variables(**given), from_variables(**given, SAMPLE_RATE="0.5")
    for name in ("store", "record_exporter", "debug"):
        assert getattr(first, name) is getattr(second, name) is not None
    third = from_variables(**given, RETENTION_DAYS="2", RECORD_HEADERS="a=b")
    assert third.store is not first.store and third.record_exporter is not first.record_exporter


def test_each_debug_sink(tmp_path):
    assert isinstance(from_variables(DEBUG_EXPORTER="Console").debug, ConsoleDebugCapture)
    assert isinstance(from_variables(DEBUG_EXPORTER="file", DEBUG_DIRECTORY=str(tmp_path)).debug, FileDebugCapture)
    assert isinstance(from_variables(DEBUG_EXPORTER="otlp", DEBUG_ENDPOINT=ENDPOINT).debug, LogDebugCapture)
    assert isinstance(resolve({"debug": InMemoryLogRecordExporter()}, {}, {}).debug, LogDebugCapture)
    assert from_variables(DEBUG_EXPORTER="none", DEBUG_ENDPOINT=ENDPOINT).debug is None


def test_a_module_in_the_working_directory_is_found(module):
    module("class Rules:\n    good = staticmethod(lambda event: not event.failed)\n")
    path = list(sys.path)
    assert values.rule("team_rules:Rules.good, tool_error")(event()) is True
    assert sys.path == path


def test_redactors_run_in_the_order_given(module):
    module("import dataclasses\ndef sign(r): return dataclasses.replace(r, input_text=r.input_text + ' a@example.com')")
    record = CaptureRecord("id", "", "a", "i", (), "completed", "hi", "", content="redacted")
    assert "a@example.com" in values.redactor("mask,team_rules:sign")(record).input_text
    assert "a@example.com" not in values.redactor("team_rules:sign,mask")(record).input_text


@pytest.mark.parametrize("source", ["raise SystemExit('s3cret')", "raise KeyError('s3cret')", "def s3cret(:"])
def test_a_module_that_fails_to_load_is_survived(source, module, caplog):
    module(source)
    assert_no_route_for_content(resolve(EVERY_ROUTE, {}, variables(RULE="team_rules:rule")))
    assert "team_rules" in caplog.text and "s3cret" not in caplog.text


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("rule", 3, TypeError),
        ("rule", "unsucessful", ValueError),
        ("redactor", Sink, TypeError),
        ("redactor", "", ValueError),
        ("sample_rate", "0.5", TypeError),
        ("sample_rate", True, TypeError),
        ("sample_rate", 2, ValueError),
        ("sample_rate", float("nan"), ValueError),
        ("store", "/some/path", TypeError),
        ("store", LocalCaptureStore, TypeError),
        ("record_exporter", ENDPOINT, TypeError),
        ("record_exporter", ConsoleSpanExporter(), TypeError),
        ("debug", True, TypeError),
        ("error_text", "false", TypeError),
        ("keep_attributes", [1], TypeError),
        ("keep_attributes", iter(["used up by the first resolution"]), TypeError),
        ("trusted_processors", [ConsoleSpanExporter()], TypeError),
        ("trusted_processors", SimpleSpanProcessor(ConsoleSpanExporter()), TypeError),
        ("limits", {"max_open_runs": 1}, TypeError),
        ("sample", 1, TypeError),
        ("store_directory", "only outside code", TypeError),
        ("guard", "none", ValueError),
        ("conversation", 1, TypeError),
        ("conversation", True, ValueError),
        ("labels", ["session.id"], ValueError),
        ("pseudonym_key", b"short", ValueError),
        ("content_per_issue", 20, TypeError),
        ("hold", -1, ValueError),
        ("hold", "2h", ValueError),
    ],
)
def test_a_bad_argument_raises_and_names_itself(name, value, error):
    with pytest.raises(error, match=f"^{name} "):
        resolve({name: value}, {}, {})


def test_one_glob_is_not_taken_for_a_list_of_letters():
    assert resolve({"keep_attributes": "app.*"}, {}, {}).keep_attributes == ("app.*",)


def test_the_keywords_are_those_of_the_table():
    keywords = {name for name, setting in TABLE.items() if setting.kind.accepts}
    assert Keywords.__annotations__.keys() == keywords, "bring Keywords, in settings/table.py, into step with Settings"


@pytest.mark.parametrize("wrong", [{"GUARD": "al"}, {"GAURD": "all"}])
def test_a_bad_guard_means_all_and_another_mistake_does_not(wrong):
    assert resolve({"guard": "runs"}, {}, variables(**wrong)).guard == "all"
    assert from_variables(RULE="unsucessful").guard == "runs"


@pytest.mark.parametrize(("hold", "seconds"), [("2h", 7200), ("1h 30min", 5400), (timedelta(days=1), 86400), (9, 9)])
def test_a_hold_in_seconds(hold, seconds):
    assert resolve(EVERY_ROUTE | {"hold": hold}, {}, {}).hold == seconds


@pytest.mark.parametrize(("name", "value", "needed"), [("HOLD", "2h", "Store"), ("CONVERSATION", "true", "redactor")])
def test_a_variable_that_needs_another_setting_says_so(name, value, needed, caplog):
    assert_no_route_for_content(from_variables(**{name: value}, ERROR_TEXT="true"))
    (error,) = messages(caplog, logging.ERROR)
    assert PREFIX + name in error and needed in error


def test_the_key_is_never_shown(caplog):
    assert "s3cret" not in repr(from_variables(PSEUDONYM_KEY="s3cret" * 3))
    from_variables(PSEUDONYM_KEY="s3cret")
    assert caplog.records and "s3cret" not in caplog.text


def unaware(record):
    return record


class UnawareMask(redactors.Mask):
    def __call__(self, record):
        return record


@redactors.handles_conversation
class Aware:
    def __call__(self, record):
        return record

    def plain(self, record):
        return record

    @redactors.handles_conversation
    async def marked(self, record):
        return record


@pytest.mark.parametrize(
    "redactor",
    [
        unaware,
        redactors.chain(redactors.mask, redactors.chain(unaware)),
        functools.wraps(redactors.keep_all)(lambda record: record),
        redactors.handles_conversation(redactors.chain(unaware)),
        UnawareMask(),
        Aware().plain,
    ],
)
def test_the_conversation_passes_no_redactor_that_does_not_know_of_it(redactor, caplog):
    with pytest.raises(ValueError, match=r"^conversation .*handles_conversation"):
        resolve({"conversation": True, "redactor": redactor}, {}, {})
    assert_no_route_for_content(resolve({"redactor": redactor}, {}, variables(CONVERSATION="true")))
    assert "handles_conversation" in caplog.text


@pytest.mark.parametrize(
    "redactor",
    [
        "omit,keep_all,mask",
        redactors.chain(redactors.keep_only("conversation"), redactors.map_strings(str.upper), redactors.Mask()),
        redactors.handles_conversation(lambda record: record),
        redactors.handles_conversation(Aware().plain),
        functools.partial(Aware()),
        Aware().marked,
    ],
)
def test_built_in_and_marked_redactors_get_the_conversation(redactor):
    assert resolve({"conversation": True, "redactor": redactor}, {}, {}).conversation


def test_a_variable_never_makes_code_raise(module):
    module("def redact(record): return record")
    for redactor in ("team_rules:redact", "maks"):
        assert_no_route_for_content(resolve({"conversation": True}, {}, variables(REDACTOR=redactor)))


def test_flags_beat_variables_and_a_bad_one_is_named():
    settings = resolve_flags({"sample_rate": "0.5", "bare_calls": True}, variables(SAMPLE_RATE="1", GUARD="all"))
    assert (settings.sample_rate, settings.bare_calls, settings.guard) == (0.5, True, "all")
    with pytest.raises(ValueError, match=r"^--sample-rate must be from 0 to 1"):
        resolve_flags({"sample_rate": "2"}, {})
    with pytest.raises(ValueError, match=r"^--conversation needs a redactor"):
        resolve_flags({"conversation": True}, {})
