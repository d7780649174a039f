import logging
import re
import runpy
from pathlib import Path
from types import MappingProxyType, SimpleNamespace

import pytest

from agent_capture import Reader, ToolActivity, register_reader
from agent_capture.core.step import Step
from agent_capture.readers import frameworks, registry
from agent_capture.readers.quirks import Quirks
from agent_capture.readers.vocabularies.genai import GenAIReader
from agent_capture.readers.vocabularies.langfuse import LangfuseReader
from agent_capture.readers.vocabularies.openinference import OpenInferenceReader
from agent_capture.readers.vocabularies.openllmetry import OpenLLMetryReader
from agent_capture.sdk.logs import LogRecord
from tests.readers.spans import Capture, done


class AcmeReader(Reader):
    key_prefixes = ("acme.",)
    safe_keys = frozenset({"acme.kind", "acme.name"})
    kind_key = "acme.kind"
    kinds = MappingProxyType({"bot": "agent", "action": "tool"})
    agent_name_keys = tool_name_keys = ("acme.name",)
    input_keys = argument_keys = ("acme.in",)
    output_keys = result_keys = ("acme.out",)


@pytest.fixture(autouse=True)
def _own_registry():
    before = registry.registered()
    yield
    registry.use_registry(before)


def run_acme(capture):
    with capture.start(
        "bot", {"acme.kind": "bot", "acme.name": "clerk", "acme.in": "secret q", "acme.out": "secret a"}
    ):
        done(capture.start("act", {"acme.kind": "action", "acme.name": "find", "acme.in": '{"id": "secret"}'}))


def test_a_registered_reader_serves_capture_and_a_guard_that_is_already_installed():
    capture = Capture(redactor=None)
    register_reader(AcmeReader())
    run_acme(capture)
    event = capture.event()
    assert (event.agent_name, event.input_text, event.output_text) == ("clerk", "secret q", "secret a")
    assert event.tool_calls == (ToolActivity("find", {"id": "secret"}),)
    assert "secret" not in str(event.metadata)
    assert dict(capture.span("bot").attributes) == {
        "acme.kind": "bot",
        "acme.name": "clerk",
        "agent_capture.guarded": True,
    }
    capture.assert_no_leak("secret")


def test_a_reader_that_raises_costs_only_its_field(caplog):
    class Broken(AcmeReader):
        def input(self, step, decode):
            raise LookupError(step.attributes["acme.in"])

    register_reader(Broken())
    capture = Capture()
    with caplog.at_level(logging.WARNING):
        run_acme(capture)
        record = capture.record()
    assert (record.input_text, record.output_text, record.truncated) == ("", "secret a", True)
    assert "LookupError" in caplog.text and "secret" not in caplog.text


def test_mistakes_are_refused_by_name():
    with pytest.raises(TypeError, match="instance of a Reader"):
        register_reader(AcmeReader)
    with pytest.raises(TypeError, match=r"Careless\.scopes must be a tuple"):
        register_reader(type("Careless", (Reader,), {"scopes": "acme"})())


def test_no_built_in_reader_calls_a_key_safe_that_another_reads_content_from():
    safe = {key for reader in registry.BUILT_IN_READERS for key in reader.safe_keys}
    for reader in registry.BUILT_IN_READERS:
        assert not safe & {*reader.input_keys, *reader.output_keys, *reader.argument_keys, *reader.result_keys}


@pytest.mark.parametrize(
    ("logger", "guarded"),
    [("openai._base_client", True), ("autogen_core.events", True), ("LiteLLM Router", True), ("openai_shop", False)],
)
def test_frameworks_loggers_are_guarded(logger, guarded):
    capture = Capture()
    capture.logger(logger).emit(LogRecord(body="a prompt"))
    assert [log.body for log in capture.logs()] == [None if guarded else "a prompt"]


def test_numbers_are_kept_only_outside_content():
    capture = Capture()
    numbers = {"gen_ai.usage.new_kind_of_tokens": 1, "gen_ai.request.temperature": 0.5}
    content = {"gen_ai.tool.call.result": 4111, "gen_ai.prompt.variable.pin": 1234, "gen_ai.usage.note": "text"}
    done(capture.start("chat", numbers | content))
    assert dict(capture.span("chat").attributes) == numbers


def test_what_vendor_sdks_put_on_every_span_does_not_make_it_an_ai_span():
    capture = Capture()
    attributes = {"db.query.text": "SELECT 1", "traceloop.workflow.name": "w", "langfuse.trace.name": "t"}
    done(capture.start("SELECT", attributes))
    assert dict(capture.span("SELECT").attributes) == attributes


@pytest.mark.parametrize(
    ("scope", "name", "attributes"),
    [
        ("openinference.instrumentation.crewai", "clerk.secret.execute", {"openinference.span.kind": "AGENT"}),
        ("opentelemetry.instrumentation.crewai", "secret.task", {"gen_ai.operation.name": "invoke_agent"}),
    ],
)
def test_a_task_of_one_word_is_taken_out_of_its_spans_name(scope, name, attributes):
    capture = Capture(scope, redactor=None)
    done(capture.start(name, attributes))
    assert capture.record().status == "completed"
    capture.assert_no_leak("secret")


def test_a_registry_is_a_value():
    built_in = registry.Registry()
    extended = built_in.with_reader(AcmeReader())
    assert "acme.kind" in extended.safe_keys
    assert "acme.kind" not in built_in.safe_keys | registry.registered().safe_keys


def test_a_method_that_is_never_called_is_warned_of(caplog):
    class Counting(AcmeReader):
        def tokens(self, step): ...

    for reader in (*registry.BUILT_IN_READERS, Counting()):
        registry._check_reader(reader)
    assert caplog.messages == ["agent_capture: Counting.tokens is never used: Reader has no such member"]


def test_the_list_of_the_frameworks_readers_is_up_to_date():
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts/list_readers.py"))
    listed = Path(frameworks.__file__)
    assert listed.read_text() == script["render"](listed.parent), "run `make generate`"


def test_each_frameworks_reader_is_built_in_once():
    built_in = [type(reader) for reader in registry.BUILT_IN_READERS]
    assert {built_in.count(each) for each in frameworks.FRAMEWORK_READERS} == {1}


@pytest.mark.parametrize(
    ("scope", "name", "keys", "winner"),
    [
        ("", "a", "gen_ai.operation.name traceloop.span.kind langsmith.span.kind", "LangSmithReader"),
        ("", "a", "gen_ai.operation.name mastra.span.type", "MastraReader"),
        ("", "a", "gen_ai.operation.name traceloop.span.kind", "OpenLLMetryReader"),
        ("", "a", "gen_ai.operation.name openinference.span.kind ai.operationId mlflow.spanType", "GenAIReader"),
        ("", "a", "openinference.span.kind langfuse.observation.type", "OpenInferenceReader"),
        ("langfuse-sdk", "a", "langfuse.observation.type", "LangChainLangfuseReader"),
        ("app", "haystack.agent.step.llm", "litellm.call_id", "HaystackReader"),
        ("", "a", "litellm.call_id gen_ai.output", "AnyAgentReader"),
    ],
)
def test_which_built_in_reader_wins_a_tie(scope, name, keys, winner):
    step = Step(SimpleNamespace(name=name), 1, scope, dict.fromkeys(keys.split(), "x"), None, True)
    assert type(registry.Registry().reader_for(step)).__name__ == winner


def test_the_standard_keys_for_a_user_and_a_session_come_first():
    built_in = registry.Registry()
    assert (built_in.user_keys[0], built_in.session_keys[0]) == ("user.id", "session.id")


def test_the_page_on_readers_names_every_public_member():
    page = (Path(__file__).parents[2] / "docs" / "readers.md").read_text()
    members = {name for name in vars(Reader) if not name.startswith("_")}
    assert members - set(re.findall(r"`(\w+)[`(]", page)) == {"quirks"}


def test_the_vocabularies_readers_add_no_public_member():
    for reader in (GenAIReader, LangfuseReader, OpenInferenceReader, OpenLLMetryReader):
        assert {name for name in dir(reader) if not name.startswith("_")} <= set(vars(Reader))


def test_a_reader_keeps_the_quirks_of_all_its_base_classes():
    class Framework(Reader):
        quirks = Quirks(traces_tools=True)

    class Both(Framework, OpenInferenceReader):
        quirks = Quirks(hides_failure=True)

    assert Both.quirks == Quirks(traces_tools=True, hides_failure=True, labels=OpenInferenceReader.quirks.labels)
