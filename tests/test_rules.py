import asyncio
import inspect
from dataclasses import replace
from itertools import product

import pytest

import agent_capture
from agent_capture import CaptureEvent, ToolActivity, rules
from agent_capture.core.event import SIGNALS
from tests.support.pipeline import Pipeline

EVENT = CaptureEvent("support", "t-s", "s1", "u1", None, "completed", "in", "out")


def test_the_start_up_line_names_what_was_built(caplog):
    caplog.set_level("INFO", "agent_capture")
    Pipeline(rule=rules.any_of(rules.failed, rules.slow(3)), redactor="keep_all,mask")
    assert "match any_of(failed, slow), with content redacted by chain(keep_all, Mask)" in caplog.text


@pytest.mark.parametrize(
    ("status", "failed", "unsuccessful"),
    [
        ("completed", False, False),
        ("interrupted", False, False),
        ("failed", True, True),
        ("cancelled", False, True),
        ("abandoned", False, True),
    ],
)
def test_rules_on_status(status, failed, unsuccessful):
    event = replace(EVENT, status=status)
    assert rules.BUILT_IN["failed"](event) is failed
    assert rules.BUILT_IN["unsuccessful"](event) is unsuccessful
    assert rules.BUILT_IN["suspicious"](event) is unsuccessful
    assert rules.BUILT_IN["always"](event) is True


@pytest.mark.parametrize("signal", SIGNALS)
def test_each_signal_is_a_rule_and_makes_a_run_suspicious(signal):
    event = replace(EVENT, signals=(signal,), tool_calls=(ToolActivity("a", error=signal == "tool_error"),))
    assert {name for name, rule in rules.BUILT_IN.items() if rule(event) is True} == {signal, "suspicious", "always"}


@pytest.mark.parametrize(
    ("rule", "near_miss", "hit"),
    [
        (rules.tool_error, {"tool_calls": (ToolActivity("a"),)}, {"tool_calls": (ToolActivity("a", error=True),)}),
        (rules.slow(1.5), {"metadata": {"duration_ms": 1500}}, {"metadata": {"duration_ms": 1500.1}}),
        (
            rules.costly(10),
            {"metadata": {"input_tokens": 10, "output_tokens": None}},
            {"metadata": {"input_tokens": 6, "output_tokens": 5}},
        ),
        (rules.by_agent("billing", "sales"), {"agent_name": "sale"}, {"agent_name": "sales"}),
        (rules.by_user("u22"), {"user_id": "u2"}, {"user_id": "u22"}),
    ],
)
def test_rules_on_details(rule, near_miss, hit):
    assert rule(EVENT) is False
    assert rule(replace(EVENT, **near_miss)) is False
    assert rule(replace(EVENT, **hit)) is True


def answering(answer, style):
    async def later(_):
        await asyncio.sleep(0)
        return answer

    return {"sync": lambda _: answer, "async": later, "returns an awaitable": lambda event: later(event)}[style]


@pytest.mark.parametrize("styles", list(product(["sync", "async", "returns an awaitable"], repeat=2)))
def test_combinators_take_sync_and_async_rules(styles):
    async def verdict(combinator, answers):
        rule = combinator(*map(answering, answers, styles))
        assert inspect.iscoroutinefunction(rule) == ("async" in styles)
        result = rule(EVENT)
        return result if styles == ("sync", "sync") or isinstance(result, bool) else await result

    async def check():
        for answers in product([True, False, None, "truthy"], repeat=2):
            assert await verdict(rules.any_of, answers) is (True in answers)
            assert await verdict(rules.all_of, answers) is (answers == (True, True))
            assert await verdict(rules.none_of, answers) is (not any(answers))

    asyncio.run(check())


def test_combinators_stop_at_the_answer_and_let_errors_through():
    def broken(_):
        raise KeyError

    assert rules.any_of(rules.always, broken)(EVENT) is True
    assert rules.all_of(rules.failed, broken)(EVENT) is False
    with pytest.raises(KeyError):
        rules.none_of(rules.failed, broken)(EVENT)


@pytest.mark.parametrize(
    ("make", "arguments", "error"),
    [
        (rules.any_of, (), ValueError),
        (rules.all_of, ("failed",), TypeError),
        (rules.slow, (EVENT,), TypeError),
        (rules.slow, (float("nan"),), ValueError),
        (rules.costly, (-1,), ValueError),
        (rules.by_user, (7,), TypeError),
    ],
)
def test_bad_arguments_are_refused_at_once(make, arguments, error):
    with pytest.raises(error):
        make(*arguments)


def test_rules_read_what_real_runs_give():
    pipeline = Pipeline(
        rule=rules.all_of(rules.by_user("u1"), rules.slow(0), rules.costly(100), answering(True, "async"))
    )
    for name, user, tokens in [("kept", "u1", 101), ("cheap", "u1", 100), ("other", "u2", 101)]:
        usage = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": tokens}
        with agent_capture.invocation(name, "hi", user_id=user, tracer_provider=pipeline.tracer_provider):
            pipeline.tracer().start_span("chat", attributes=usage).end()
    assert [record.agent_name for record in pipeline.records()] == ["kept"]
