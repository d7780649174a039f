"""Replaying a case on a hand-written loop. The frameworks are in tests/integration/cases."""

import asyncio
import dataclasses
import functools
import inspect
import json
import os
import sys
import types
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import Tracer

from agent_capture import LocalCaptureStore, invocation, tool
from agent_capture.evals import CaseError
from agent_capture.evals.replay import patches
from agent_capture.testing import InMemoryCapture
from tests.evals.samples import completed, record

ran = []
ENTRY = {"name": "refund", "arguments": {"order": "A-1"}, "result": "recorded"}


@pytest.fixture(autouse=True)
def _nothing_ran():
    ran.clear()


@tool
def refund(order, reason="none"):
    ran.append("refund")
    return "real"


@tool
def track(order):
    ran.append("track")
    raise LookupError("lost")


@invocation("support")
def agent(question="Refund order A-1", calls=(), answer="Done."):
    for function, order in calls:
        with suppress(LookupError):
            function(order)
    return answer


# Tools


def test_a_tool_is_answered_from_the_case_on_any_thread_and_runs_again_afterwards(case):
    with case(tools=[ENTRY]).replay(), ThreadPoolExecutor(1) as pool:
        assert pool.submit(refund, "A-1", reason="late").result() == "recorded"
    assert ran == []
    assert refund("A-1") == "real"


@pytest.mark.parametrize("options", [{"real": ["refund"]}, {"real": "refund"}, {"tools": "live"}])
def test_a_tool_can_be_let_run(case, options):
    with case(tools=[ENTRY]).replay(**options):
        assert refund("A-1") == "real"


def test_entries_are_used_in_order_and_the_last_match_repeats(case):
    entries = [{**ENTRY, "result": 1}, {**ENTRY, "arguments": {"order": "B"}, "result": 2}, {**ENTRY, "result": 3}]
    with case(tools=entries).replay():
        assert [refund(order) for order in ["A-1", "A-1", "B", "A-1", "B"]] == [1, 3, 2, 3, 2]


@pytest.mark.parametrize(
    ("arguments", "order", "matches"),
    [
        ("*", 1, True),
        ({}, 1, True),
        ("A-1", "A-1", True),
        ({"order": "*"}, [1], True),
        ({"order": "7"}, 7, True),
        ({"order": 1, "reason": "none"}, 1, True),
        ({"order": {"id": 1}}, {"id": 1, "more": 2}, True),
        ({"order": {"id": 1, "more": 2}}, {"id": 1}, False),
        ({"order": [1]}, [1, 2], False),
        ({"order": "a-1"}, "A-1", False),
        ({"order": ""}, None, False),
    ],
)
def test_a_call_gets_the_entry_whose_arguments_it_includes(case, arguments, order, matches):
    answers = []
    with suppress(CaseError), case(tools=[{**ENTRY, "arguments": arguments}]).replay():
        answers.append(refund(order))
    assert (answers, ran) == (["recorded"] * matches, [])


def test_an_unrecorded_call_fails_with_an_entry_that_can_be_pasted(case):
    with pytest.raises(CaseError) as failure, case(tools=[ENTRY]).replay() as run, suppress(Exception):
        refund("B-2")
    with pytest.raises(CaseError, match="no entry"):
        run.assert_fixed()
    with case(tools=[json.loads(str(failure.value).splitlines()[-1])]).replay():
        assert refund("B-2") == "..."
    assert ran == []


class OutOfStockError(LookupError):
    def __init__(self, item, count):
        super().__init__(f"only {count} of {item}")


@pytest.mark.parametrize(
    ("name", "kind", "message"),
    [
        ("KeyError", KeyError, "'b-7'"),
        ("ConnectionError", ConnectionError, "refused: twice\nover"),
        ("shop.OutOfStockError", OutOfStockError, "only 2 of pans"),
        ("NeverImportedError", Exception, "gone"),
        ("SystemExit", Exception, "1"),
    ],
)
def test_a_recorded_error_is_raised_with_its_class_and_message(case, name, kind, message):
    failed = {"name": "refund", "result": message, "error": True, "errorType": name}
    with case(record(toolCalls=[failed])).replay(), pytest.raises(kind) as raised:
        refund("A-1")
    assert (type(raised.value).__name__, str(raised.value)) == (name.rpartition(".")[2], message)


def test_an_older_record_has_the_class_of_its_last_calls_error_on_the_run(case):
    failed = {"name": "refund", "result": "no connection", "error": True}
    with case(record(errorType="OSError", toolCalls=[failed])).replay(), pytest.raises(OSError, match="no connection"):
        refund("A-1")


@dataclasses.dataclass
class Receipt:
    euros: int


def test_a_result_comes_back_as_the_declared_type(case):
    @tool
    def pay() -> Receipt: ...

    with case(tools=[{"name": "pay", "result": {"euros": 3}}]).replay():
        assert pay() == Receipt(3)


def four_kinds():
    calls = ran

    def plain(order, *, reason="none"):
        calls.append("plain")

    async def coroutine(order):
        calls.append("coroutine")

    def generator(order):
        yield calls.append("generator")

    async def async_generator(order):
        yield calls.append("async_generator")

    return plain, coroutine, generator, async_generator


async def outcome(value):
    if inspect.isasyncgen(value):
        return "".join([str(item) async for item in value])
    if inspect.isgenerator(value):
        return "".join(map(str, value))
    return await value if inspect.isawaitable(value) else value


def passed_on(function):
    return functools.wraps(function)(lambda *args: function(*args))


@pytest.mark.parametrize("function", four_kinds())
@pytest.mark.parametrize("decorate", [lambda function: function, passed_on])
@pytest.mark.parametrize("way", ["stub", "tool"])
def test_every_kind_of_function_is_stood_in_for(case, function, decorate, way):
    held = tool(decorate(function)) if way == "tool" else decorate(function)
    with case(tools=[{**ENTRY, "name": function.__name__}]).replay(stub=[held] if way == "stub" else None):
        assert asyncio.run(outcome(held("A-1"))) == "recorded"
    assert ran == []
    asyncio.run(outcome(held("A-1")))
    assert ran == [function.__name__] and not vars(function)


def test_a_method_can_be_stubbed_inside_a_tool_block(case):
    class Shop:
        def cancel(self, order):
            ran.append("cancel")

    with case(tools=[{**ENTRY, "name": "Cancel it"}]).replay(stub={"Cancel it": Shop().cancel}), tool("Cancel it"):
        assert Shop().cancel("A-1") == "recorded"


# Refusing what is not safe


def test_a_replay_does_not_start_if_nothing_covers_a_recorded_tool(case):
    with pytest.raises(CaseError, match="nothing would keep wire_money from running"):
        with case(tools=[{**ENTRY, "name": "wire_money"}]).replay():
            ran.append("block")
    with pytest.raises(CaseError, match="takes Python functions"):
        case().replay(stub=[functools.partial(print)])
    assert ran == []


def test_another_framework_needs_its_functions_named(case, monkeypatch):
    monkeypatch.setitem(sys.modules, "crewai", types.ModuleType("crewai"))
    with pytest.raises(CaseError, match="tools of crewai"), case().replay():
        pass
    with case().replay(stub=[]), pytest.raises(CaseError, match="one replay runs at a time"):
        case().replay(stub=[]).__enter__()


@pytest.mark.parametrize(
    "block",
    [
        lambda: tool("refund"),
        lambda: trace.get_tracer("app").start_as_current_span("execute_tool refund"),
        lambda: trace.get_tracer("app").start_as_current_span("refund", attributes={"openinference.span.kind": "TOOL"}),
    ],
)
def test_a_tool_that_only_has_a_span_is_stopped_there(case, block):
    with pytest.raises(CaseError, match=r"real=\['refund'\]"), case(tools=[ENTRY]).replay(), block():
        ran.append("refund")
    assert ran == []


def wire_money(order, *, express=False):
    ran.append("wire_money")


@pytest.fixture
def beside_a_framework(case, monkeypatch):
    """A case whose tool may be a framework's, as far as can be told at the start."""
    monkeypatch.setattr(patches, "has_framework", lambda: True)
    return case(tools=[{**ENTRY, "name": "wire_money"}])


@pytest.mark.parametrize("scope", ["app", "langfuse-sdk"])
def test_a_hand_written_loops_plain_function_is_stopped_as_it_is_entered(beside_a_framework, scope):
    run = trace.get_tracer(scope).start_as_current_span("support")
    with pytest.raises(CaseError, match="not in stub="), beside_a_framework.replay(), run:
        with trace.get_tracer("pydantic-ai").start_as_current_span("a classifier that runs first"):
            pass
        for _ in range(2):
            with suppress(Exception):
                wire_money("A-1")
    assert ran == []
    wire_money("A-1")
    assert ran == ["wire_money"]


def test_a_graph_node_may_call_a_function_that_is_named_as_a_tool_is(beside_a_framework):
    with beside_a_framework.replay(), invocation("support", "Pay"):
        with trace.get_tracer("openinference.instrumentation.langchain").start_as_current_span("node"):
            wire_money("A-1")
    assert ran == ["wire_money"]


OFFER = [{"type": "function", "function": {"name": "wipe"}}, {"name": "refund"}]
CALL = {"choices": [{"message": {"name": "bot", "tool_calls": [{"function": {"name": "wipe"}}]}}]}


@pytest.mark.parametrize(
    ("reply", "options", "is_stopped"),
    [
        (json.dumps(CALL), {}, True),
        (f"event: x\r\ndata: {json.dumps(CALL)}\r\n\r\ndata: [DONE]\r\n", {}, True),
        (json.dumps(CALL), {"tool_choice": OFFER[0]}, False),
        (json.dumps(CALL).replace("wipe", "refund"), {}, False),
        (json.dumps({"output": [], "tools": OFFER}), {}, False),
        (json.dumps({"content": [{"type": "server_tool_use", "name": "wipe"}]}), {}, False),
    ],
    ids=["plain", "streamed", "structured answer", "covered", "no call", "hosted"],
)
def test_a_hand_written_loop_never_sees_a_call_of_a_tool_that_nothing_covers(case, reply, options, is_stopped):
    seen = []
    client = httpx.Client(transport=httpx.MockTransport(lambda request: httpx.Response(200, text=reply)))
    with suppress(CaseError), case().replay(), client:
        seen.append(client.post("http://127.0.0.1/v1/x", json={"model": "m", "tools": OFFER, **options}).text)
    assert seen == ([] if is_stopped else [reply])


# Tracing


def test_the_run_reaches_nothing_of_the_applications(case, tmp_path, monkeypatch):
    hooked = (Tracer.start_span, httpx.Client.send)
    with InMemoryCapture(redactor="keep_all", store=LocalCaptureStore(tmp_path / "store")) as application:
        monkeypatch.setenv("OTEL_AGENT_CAPTURE_STORE_DIRECTORY", str(tmp_path / "from-environment"))
        monkeypatch.setenv("OTEL_AGENT_CAPTURE_RULE", "failed")
        monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
        variables = dict(os.environ)
        with case().replay() as run:
            with invocation("support", "I am ada@example.com", tracer_provider=application.tracer_provider):
                pass
        assert run.record.input_text == "I am ada@example.com"
        assert (application.records, application.spans) == ([], [])
    assert not list(tmp_path.glob("**/*.jsonl"))
    assert (Tracer.start_span, httpx.Client.send) == hooked and dict(os.environ) == variables


def test_the_record_is_the_last_run_of_the_originals_agent(case):
    with case().replay() as run:
        agent(answer="first")
        agent(answer="second")
        with invocation("judge", "Is it good?"):
            pass
    assert (run.record.output_text, len(run.records)) == ("second", 3)


# The verdict


def verdict(case, *, options=(), **behaviour):
    with case.replay(**dict(options)) as run:
        agent(**behaviour)
    try:
        run.assert_fixed()
    except AssertionError as error:
        return str(error)
    return "fixed"


def test_a_run_that_fails_again_is_shown_beside_the_original(case):
    with case(record(errorType="OSError"), expected={"note": "Seen on Monday"}).replay() as run:
        with suppress(KeyError), invocation("support", "Hello"):
            raise KeyError("\x1b[2J")
    with pytest.raises(AssertionError, match=r"(?s)Seen on Monday.*failed \(OSError\) +failed \(KeyError\)"):
        run.assert_fixed()


def test_the_agents_exception_passes_through(case):
    with pytest.raises(KeyError), case().replay(), invocation("support", "Hello"):
        raise KeyError


def test_no_run_and_nothing_to_check_are_failures(case):
    with case(tools=[ENTRY]).replay() as run:
        refund("A-1")
    with pytest.raises(CaseError, match="saw no agent run"):
        run.assert_fixed()
    assert "nothing to check" in verdict(case(completed(), expected={"note": "hm", "contains": [""], "output": ""}))
    assert "the replay saw none" in verdict(case(completed(signals=["cut_answer"])))
    assert verdict(case()) == "fixed"


def test_only_a_signal_of_the_originals_counts(case):
    loop = [(refund, "A-1")] * 3
    assert "signal tool_loop again" in verdict(case(completed(signals=["tool_loop"]), tools=[ENTRY]), calls=loop)
    assert verdict(case(completed(signals=["tool_loop"]), tools=[ENTRY]), calls=loop[:2]) == "fixed"
    assert verdict(case(completed(signals=["empty_answer"]), tools=[ENTRY]), calls=loop) == "fixed"


def test_a_replayed_tool_error_is_no_signal_and_a_real_one_is(case):
    erring = case(completed(signals=["tool_error"]), tools=[{"name": "track", "error": "LookupError: lost"}])
    assert verdict(erring, calls=[(track, "A-1")]) == "fixed"
    assert "signal tool_error again" in verdict(erring, calls=[(track, "A-1")], options={"real": ["track"]})


@pytest.mark.parametrize(
    ("expected", "answer", "fault"),
    [
        ({"output": "Done."}, " Done.\n", None),
        ({"output": "Done."}, "Done. Or not.", "the answer is not 'Done.'"),
        ({"output": {"a": 1, "b": 2}}, '{"b": 2, "a": 1}', None),
        ({"contains": "one"}, "Done.", None),
        ({"contains": ["Do", "not"]}, "Done.", "does not contain 'not'"),
    ],
)
def test_the_expected_answer(case, expected, answer, fault):
    result = verdict(case(completed(), expected=expected), answer=answer)
    assert fault in result if fault else result == "fixed"


@pytest.mark.parametrize(
    ("wanted", "made", "fault"),
    [
        (["refund"], [(track, "A"), (refund, "A")], None),
        ([{"name": "refund", "arguments": {"order": "B"}}], [(refund, "A")], "did not call refund"),
        ([{"name": "refund", "arguments": {"order": "B"}}], [(refund, "A"), (refund, "B")], "not expected"),
        (["refund", "track"], [(track, "A"), (refund, "A")], "in the expected order"),
        ([], [(refund, "A")], "not expected"),
        ([], [], None),
    ],
)
def test_the_expected_calls(case, wanted, made, fault):
    tools = [{"name": name, "result": "ok"} for name in ("refund", "track")]
    result = verdict(case(completed(), expected={"tool_calls": wanted}, tools=tools), calls=made)
    assert fault in result if fault else result == "fixed"


# The recorded model


def post(path, **body):
    """Nothing is sent: a request that the replay lets through gets a 204."""
    with httpx.Client(transport=httpx.MockTransport(lambda request: httpx.Response(204))) as client:
        return client.post(f"http://127.0.0.1{path}", json=body)


def test_a_recorded_model_answers_model_calls_and_no_others(case):
    turns = [{"errorType": "429"}, {"text": "No.", "finishReason": "stop"}]
    with case(completed(conversation={"turns": turns}, signals=["refusal"])).replay(model="recorded"):
        assert post("/mail/messages", to="ada").status_code == 204
        assert post("/v1/messages", model="m", messages=[]).status_code == 429
        assert post("/v1/chat/completions", model="m", messages=[]).json()["choices"][0]["message"]["refusal"] == "No."


def test_a_recorded_model_refuses_what_it_cannot_answer(case):
    with pytest.raises(CaseError, match="conversation=True"):
        case().replay(model="recorded")
    with pytest.raises(CaseError, match="cannot answer"):
        with case(record(conversation={"turns": [{}]})).replay(model="recorded"), suppress(Exception):
            post("/v1beta/models/m:generateContent", contents=[])
