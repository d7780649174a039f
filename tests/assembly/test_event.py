import copy
import dataclasses
import json
import pickle
from contextlib import nullcontext

import pytest
from msgspec.structs import astuple
from opentelemetry import baggage, context

from agent_capture import CaptureEvent
from agent_capture.assembly.event import read_event
from agent_capture.assembly.turns import turn_content
from agent_capture.core.limits import Limits
from agent_capture.readers import payloads
from agent_capture.readers.registry import Registry
from tests.readers.spans import Capture, asks, done, said
from tests.support.pipeline import Pipeline
from tests.support.player import RECORDINGS, play


def test_it_behaves_as_a_plain_frozen_dataclass():
    capture = Capture()
    with capture.agent("secret question", "secret answer"):
        done(capture.tool(result="secret result"))
    event = capture.event()
    plain = CaptureEvent(**{field.name: getattr(event, field.name) for field in dataclasses.fields(event)})
    assert event == plain == event == copy.deepcopy(event) == pickle.loads(pickle.dumps(event))
    assert dataclasses.asdict(event) == dataclasses.asdict(plain)
    assert repr(event) == repr(plain) and "secret" not in repr(event)
    changed = dataclasses.replace(event, status="failed")
    assert (changed.failed, changed.tool_error, changed.input_text) == (True, False, "secret question")
    assert changed != event
    with pytest.raises(dataclasses.FrozenInstanceError):
        event.status = "failed"


@pytest.mark.parametrize(
    ("rule", "redactor", "expected"),
    [
        (lambda event: event.failed, None, set()),
        (lambda event: True, None, {"request", "reply"}),
        (lambda event: True, lambda record: record, {"q", "a", "first", "request", "reply", "n", "r"}),
    ],
    ids=["not kept", "structure", "content"],
)
def test_only_the_payloads_that_are_read_get_parsed(monkeypatch, rule, redactor, expected):
    parsed, load = [], payloads.load_json
    monkeypatch.setattr(payloads, "load_json", lambda text, *more: parsed.append(text) or load(text, *more))
    capture = Capture(rule=rule, redactor=redactor)
    # The first run of an instrumentation is checked for content.
    for _ in range(2):
        parsed.clear()
        with capture.agent("<q>", "<a>"):
            done(capture.chat("<first>", [said("assistant", "<request>", asks("1"))]))
            done(capture.tool(arguments=["<n>"], result=["<r>"]), capture.chat("<second>", "<reply>"))
        capture.flush()
    assert sorted(text.partition("<")[2].partition(">")[0] for text in parsed) == sorted(expected)


def test_a_request_that_gives_both_question_and_history_is_parsed_once(monkeypatch):
    parsed, load = [], payloads.load_json
    monkeypatch.setattr(payloads, "load_json", lambda text, *more: parsed.append(text) or load(text, *more))
    capture = Capture()
    with capture.agent():
        done(capture.chat([said("user", "earlier"), said("assistant", "yes"), said("user", "now")], "reply"))
    record = capture.record()
    assert (record.input_text, record.history_length) == ("now", 1)
    assert sum("earlier" in text for text in parsed) == 1


def test_a_cut_request_that_gave_the_question_gives_no_history():
    capture = Capture()
    whole = json.dumps([said("user", "earlier"), said("assistant", "yes"), said("user", "a long question")])
    with capture.agent():
        done(capture.chat(answer="reply", attributes={"gen_ai.input.messages": whole[:-10]}))
    record = capture.record()
    assert (record.input_text, record.history_length, record.truncated) == ("a long que", None, True)


@pytest.mark.parametrize("error", [None, ValueError("no")])
def test_only_a_run_that_went_wrong_is_read_below_its_root_to_see_if_it_was_unsuccessful(error):
    capture = Capture()
    with capture.agent("q", error=error):
        done(capture.chat("q", "a"))
    event = read_event(capture.event()._run, Limits(), Registry())
    assert event.unsuccessful is (error is not None)
    assert ("_tree" in vars(event)) is (error is not None)


def test_metadata():
    capture = Capture()
    with capture.agent("q", "a", attributes={"tenant.tier": "gold", "gen_ai.usage.input_tokens": 999}):
        done(capture.chat(attributes={"gen_ai.usage.cost": 0.25}))
        done(capture.chat(attributes={"gen_ai.request.model": "m-2", "operation.cost": 0.5}), capture.chat())
    metadata = dict(capture.event().metadata)
    assert metadata.pop("duration_ms") > 0
    assert metadata == {
        "model_turns": 3,
        "input_tokens": 30,
        "output_tokens": 9,
        "models": ("m-1", "m-2"),
        "cost": 0.75,
        "error_message": "",
        "tenant.tier": "gold",
        "gen_ai.agent.name": "planner",
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.usage.input_tokens": 999,
    }


def test_an_agents_own_usage_counts_where_no_model_call_is_traced():
    capture = Capture()
    done(capture.agent(attributes={"gen_ai.usage.input_tokens": 5}))
    assert astuple(capture.event().usage)[1:4] == (0, 5, None)
    assert not capture.event().has_content


@pytest.mark.parametrize(
    ("attributes", "transport"),
    [
        ({"http.request.method": "POST"}, "http"),
        ({"http.method": "POST"}, "http"),
        ({"rpc.system": "grpc", "http.method": "POST"}, "rpc"),
        ({"messaging.system": "kafka"}, "messaging"),
        ({"job.name": "nightly"}, None),
    ],
)
def test_transport_comes_from_the_enclosing_span(attributes, transport):
    capture = Capture()
    with capture.start("entry", attributes), capture.start("handler"), capture.agent("q"):
        done(capture.start("GET", {"http.request.method": "GET"}))
    assert capture.event().transport == transport


def test_ids_come_from_attributes_then_baggage_and_last_from_a_sub_agent():
    capture = Capture()
    token = context.attach(baggage.set_baggage("user.id", "u-1", baggage.set_baggage("session.id", "s-1")))
    with capture.agent("q"), capture.tool():
        done(capture.agent(name="helper", attributes={"gen_ai.conversation.id": "its own"}))
    done(capture.agent("q", attributes={"gen_ai.conversation.id": "s-2", "user.id": 7}))
    context.detach(token)
    done(capture.agent("q"))
    assert [(e.user_id, e.session_id) for e in capture.events()] == [("u-1", "s-1"), ("7", "s-2"), ("", "")]


def test_prose_in_a_spans_name_does_not_become_the_agents():
    capture = Capture(redactor=None)
    for name in ("Support Desk", "answer: where is my parcel, Ann?"):
        done(capture.start(name, {"openinference.span.kind": "AGENT"}))
    assert [record.agent_name for record in capture.records()] == ["Support Desk", "agent"]


def test_a_chain_that_is_no_graph_is_no_run():
    capture = Capture("openinference.instrumentation.langchain")
    for name, metadata in (("RunnableSequence", "{}"), ("helpdesk", '{"langgraph_node": "agent"}')):
        with capture.start(name) as root:
            with capture.start("step") as step:
                step.set_attributes({"openinference.span.kind": "CHAIN", "metadata": metadata})
            root.set_attribute("openinference.span.kind", "CHAIN")
    assert capture.event().agent_name == "helpdesk"


@pytest.mark.parametrize(
    "setup",
    [
        "pydantic-ai",
        "strands",
        "google-adk-legacy",
        "openai-log-events",
        "semantic-kernel",
        "langfuse-observe",
        "langgraph-openinference",
        "langgraph-openllmetry",
        "llamaindex-openinference",
    ],
)
def test_turn_content_in_each_vocabulary(setup):
    events = []
    pipeline = Pipeline(rule=events.append)
    play(RECORDINGS / setup / "ok", pipeline.tracer_provider, pipeline.logger_provider)
    pipeline.flush()
    _, step = events[0]._tree.turns[-1].spans[-1]
    turn = turn_content(step, Registry())
    assert all(f"CANARY{word}" in str(turn.request) for word in ("SYSTEM", "INPUT", "RESULT"))
    assert "CANARYOUTPUT" in str(turn.response)
    assert turn.finish_reason in ("stop", "end_turn") or setup == "langfuse-observe"


def test_turn_content_has_the_reasoning():
    capture = Capture()
    with capture.agent():
        done(capture.chat("q", [said("assistant", {"type": "reasoning", "content": "hmm"}, "a")]), capture.chat())
    with_content, without = (turn_content(step, Registry()) for step in capture.event()._run.steps[1:])
    assert with_content.reasoning_content == "hmm"
    assert without == (None, None, None, None)


@pytest.mark.parametrize("text", ["my password is hunter2", "HIV test", "我的密码是一二三", "Jane Doe"])
def test_users_text_after_an_operation_reaches_no_record(text):
    capture = Capture(redactor=None)
    with capture.start(f"invoke_agent {text}", {"gen_ai.operation.name": "invoke_agent"}):
        done(capture.start(f"execute_tool {text}", {"gen_ai.operation.name": "execute_tool"}))
        done(capture.start(f"search {text}", {"openinference.span.kind": "TOOL"}))
        done(capture.start(f"search {text}", {"langfuse.observation.type": "tool"}))
    record = capture.record()
    assert (record.agent_name, [call.name for call in record.tool_calls]) == ("agent", ["tool"] * 3)


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("bad key hunter2", None),
        ("No such user. Alice", None),
        ("bob@example.org", None),
        ("app.run.<locals>.Refused", "Refused"),
        (503, "503"),
    ],
)
def test_an_error_type_is_never_a_piece_of_a_message(written, name):
    capture = Capture()
    done(capture.agent(attributes={"error.type": written}))
    assert (capture.record().status, capture.record().error_type) == ("failed", name)


def test_metadata_takes_a_vocabularys_unknown_texts_for_content():
    content = dict.fromkeys(["gen_ai.user.message", "llm.prompt", "input", "exception.message"], "words")
    own = {"tenant": "acme", "gen_ai.request.top_k": 3, "langfuse.observation.metadata.plan": "free"}
    capture = Capture()
    done(capture.agent(attributes=content | own))
    metadata = capture.event().metadata
    assert own.items() <= metadata.items()
    assert "words" not in metadata.values()


def test_labels_come_from_attributes_and_metadata_in_and_around_the_run():
    keys = ("tenant", "plan", "variant", "tags", "absent")
    capture = Capture(redactor=None, labels=keys)
    agent = {"openinference.span.kind": "AGENT", "metadata": '{"plan": "free", "tags": ["a"]}'}
    with capture.start("POST", {"tenant": "acme", "plan": "unknown"}), capture.start("helper", agent):
        done(capture.chat(attributes={"variant": 2}))
    assert capture.record().labels == {"tenant": "acme", "plan": "free", "variant": 2}


@pytest.mark.parametrize(
    ("name", "attributes", "is_kept"),
    [
        ("POST /chat", {"http.request.method": "POST", "http.route": "/chat"}, True),
        ("handle_ticket", {}, True),
        ("POST /users/ann", {"http.request.method": "POST"}, False),
        ("answer where is my order", {}, False),
    ],
)
def test_a_bare_run_has_its_spans_name_or_else_the_services(name, attributes, is_kept):
    capture = Capture(bare_calls=True)
    with capture.start(name, attributes):
        done(capture.chat("q", "a"))
    event = capture.event()
    assert (event.agent_name, event.input_text, event.output_text) == (name if is_kept else event.service, "q", "a")


@pytest.mark.parametrize("outer", [None, {}, {"error.type": "502"}], ids=["alone", "caught", "error status"])
def test_a_bare_run_fails_with_its_last_model_call(outer):
    capture = Capture(bare_calls=True)
    with nullcontext() if outer is None else capture.start("handle", outer):
        done(capture.chat("q", error=OSError()))
    event = capture.event()
    assert (event.status, event.error_type, event.finish_reason) == ("failed", "OSError", "error")
    assert (event.input_text, event.usage.model_turns) == ("q", 1)


@pytest.mark.parametrize(
    ("recorded", "question"),
    [
        ("State(messages=[HumanMessage(content='Any trains?')], step=1)", "Any trains?"),
        ("messages=[HumanMessage(content='Any trains?')] user='7'", "Any trains?"),
        ("[<shop.Message object at 0x7f00>]", "The model's prompt"),
        ("<shop.Order object at 0x7f00> is all that it prints", "<shop.Order object at 0x7f00> is all that it prints"),
        ("x=1", "x=1"),
        ("sorted(key=len) fails", "sorted(key=len) fails"),
    ],
)
def test_a_printed_object_is_not_the_question(recorded, question):
    capture = Capture()
    with capture.start("agent", {"openinference.span.kind": "AGENT", "input.value": recorded}):
        done(capture.chat("The model's prompt", "a"))
    assert capture.event().input_text == question
