"""Turns that are served by their spans."""

import asyncio
import contextvars
import logging
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF
from opentelemetry.trace import StatusCode, set_span_in_context

import agent_capture
from agent_capture.debug.bodies import MAX_BODY_BYTES, TRUNCATED_KEY
from tests.debug.support import App, Recorder, chat_attributes, execution_of


def test_a_runs_turns_are_numbered_and_name_their_agent(app):
    with app.agent("support"):
        app.turn("first question", "first answer")
        assert len(app.sink.calls) == 2
        with app.tool(), app.agent("billing"):
            app.turn()
        app.turn()
    [record] = app.records()
    turns = app.sink.turns()
    assert [turn[:3] for turn in turns] == [
        (record.invocation_id, section, index) for index, section in enumerate(["support", "billing", "support"], 1)
    ]
    _, _, _, request, response = turns[0]
    assert "first question" in str(request.body) and "first answer" in str(response.body)
    assert (request.source, response.source, response.finish_reason) == ("span", "span", "stop")
    app.assert_no_leak("first question", "first answer")


def test_a_call_outside_any_run_is_an_execution_of_its_own(app):
    with app.tracer().start_as_current_span("POST /chat"):
        with app.chat("a", "b") as first:
            pass
        with app.chat("c", "d") as second:
            pass
    assert [turn[:3] for turn in app.sink.turns()] == [(execution_of(first), "", 1), (execution_of(second), "", 1)]


@pytest.mark.parametrize("error", [ValueError, asyncio.CancelledError, GeneratorExit, KeyboardInterrupt])
def test_a_turn_that_raised_gives_nothing_and_takes_no_number(app, error):
    with app.agent():
        with pytest.raises(error), app.chat("lost", "half"):
            raise error
        app.turn()
    assert len(app.sink.turns()) == 1 and "lost" not in app.sink.text()


def test_a_span_that_is_marked_as_failed_gives_nothing(app):
    with app.chat("a", "b") as span:
        span.set_status(StatusCode.ERROR)
    with app.chat("a", "b") as span:
        span.set_attribute("error.type", "Timeout")
    assert not app.sink.calls


def test_a_span_with_no_sign_of_a_reply_gives_nothing(app):
    with app.chat("question"):
        pass
    assert not app.sink.calls
    with app.chat() as span:
        span.set_attribute("gen_ai.usage.output_tokens", 7)
    assert [(turn.request.body, turn.response.body) for turn in app.sink.turns()] == [(None, None)]


def test_a_span_that_ends_with_its_stream_has_succeeded(app):
    span = app.tracer().start_span("chat m", attributes=chat_attributes("a", "b"))
    try:
        next(iter([]))
    except StopIteration:
        span.end()
    assert len(app.sink.turns()) == 1


@pytest.mark.parametrize("inner_content", [("a", "b"), ()])
def test_a_call_that_two_instrumentations_trace_is_one_turn(app, inner_content):
    with app.agent(), app.chat("a", "b"), app.chat(*inner_content, scope="other"):
        pass
    [turn] = app.sink.turns()
    assert turn.response.body is not None


def test_a_model_span_around_a_tools_agent_keeps_its_own_turn(app):
    with app.agent(), app.chat("outer", "b"), app.tool():
        app.turn("inner")
    assert len(app.sink.turns()) == 2


def test_a_turn_that_outlives_its_run_still_belongs_to_it(app):
    with app.agent() as run:
        app.turn()
        late = app.tracer().start_span("chat m", set_span_in_context(run), attributes=chat_attributes("a", "b"))
    late.end()
    assert [turn[:3] for turn in app.sink.turns()] == [(execution_of(run), "support", index) for index in (1, 2)]


def test_one_runs_turns_on_many_threads_stay_in_pairs(app):
    with app.agent(), ThreadPoolExecutor(8) as pool:
        for _ in range(64):
            pool.submit(contextvars.copy_context().run, app.turn)
    assert len(app.sink.turns()) == 64


def test_rule_and_sampling_do_not_apply():
    app = App(sampler=ALWAYS_OFF, rule=lambda event: False)
    with app.agent():
        app.turn()
    assert len(app.sink.turns()) == 1 and not app.records()


@pytest.mark.parametrize("error", [RuntimeError("SECRET"), SystemExit("SECRET"), asyncio.CancelledError("SECRET")])
def test_a_sink_that_raises_changes_nothing(error, caplog):
    class Raising:
        def on_event(self, *arguments):
            raise error

    app = App(Raising())
    with app.agent():
        app.turn()
    assert [record.status for record in app.records()] == ["completed"]
    assert app.problems() == {"debug_sink_error": 2}
    app.close()
    assert type(error).__name__ in caplog.text and "SECRET" not in caplog.text


def test_a_sink_that_changes_a_body_changes_no_record():
    class Clearing:
        def on_event(self, execution, section, turn_index, event):
            event.body.clear()

    app = App(Clearing(), redactor=lambda record: record)
    with app.agent():
        app.turn("question", "answer")
    assert [(record.input_text, record.output_text) for record in app.records()] == [("question", "answer")]
    assert not app.problems()


def test_a_sink_that_calls_a_model_is_not_told_of_that_call():
    class Asking(Recorder):
        def on_event(self, *arguments):
            super().on_event(*arguments)
            app.turn()

    app = App(Asking())
    app.turn()
    assert len(app.sink.calls) == 2


def test_a_body_past_the_limit_is_cut_and_marked(app):
    app.turn("x" * (MAX_BODY_BYTES + 1))
    [turn] = app.sink.turns()
    assert turn.request.body[TRUNCATED_KEY] is True and len(turn.request.body["head"]) == MAX_BODY_BYTES
    assert app.problems() == {"debug_body_cut": 1}


def test_one_warning_says_where_raw_content_goes(caplog):
    app = App()
    agent_capture.install(app.tracer_provider, app.logger_provider, debug=app.sink)
    [warning] = [record.getMessage() for record in caplog.records if record.levelno == logging.WARNING]
    assert "raw" in warning and "Recorder" in warning


def test_a_replaced_sink_hears_no_more(app):
    other = Recorder()
    agent_capture.install(app.tracer_provider, app.logger_provider, debug=other)
    app.turn()
    assert (len(app.sink.calls), len(other.calls)) == (0, 2)
