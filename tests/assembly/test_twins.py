"""One model call that has several spans counts once, and separate calls stay apart."""

import pytest
from opentelemetry import trace

from tests.readers.spans import Capture, done

CHAT = {"gen_ai.operation.name": "chat"}


def counts(capture):
    metadata = capture.event().metadata
    return metadata["model_turns"], metadata["input_tokens"]


def test_a_sibling_that_ends_a_moment_later_is_the_same_call():
    capture = Capture()
    with capture.agent():
        usage = CHAT | {"gen_ai.usage.input_tokens": 10}
        for span in [capture.tracer(scope).start_span("chat m", attributes=usage) for scope in ("wrapper", "client")]:
            span.end()
    assert counts(capture) == (1, 10)


def test_siblings_that_disagree_on_tokens_are_known_by_their_response_id():
    capture = Capture()
    with capture.agent() as agent:
        beside = {"context": trace.set_span_in_context(agent), "scope": "client"}
        with capture.chat("When?", "On Monday.", {"gen_ai.response.id": "r1", "gen_ai.usage.output_tokens": 4}):
            done(capture.chat(attributes={"gen_ai.response.id": "r1"}, **beside))
    assert (*counts(capture), capture.event().output_text) == (1, 10, "On Monday.")


def test_calls_one_after_another_stay_apart_whatever_their_ids():
    capture = Capture()
    with capture.agent():
        done(*(capture.chat(attributes={"gen_ai.response.id": "r1"}, scope=scope) for scope in ("one", "other")))
    assert counts(capture) == (2, 20)


def test_logfires_report_of_a_stream_belongs_to_its_call():
    capture = Capture("logfire.anthropic")
    with capture.agent(scope="app"):
        for answer in ("One moment.", "On Monday."):
            done(capture.start("chat m", CHAT), capture.chat("When?", answer, {"logfire.span_type": "log"}))
    assert (*counts(capture), capture.event().output_text) == (2, 20, "On Monday.")


def test_two_instrumentations_of_one_agent_list_each_call_once():
    capture = Capture()
    with capture.agent() as outer, capture.agent(scope="other") as inner:
        for call in (capture.chat, capture.tool):
            with call(context=trace.set_span_in_context(outer)):
                done(call(context=trace.set_span_in_context(inner), scope="other"))
    assert (*counts(capture), len(capture.event().tool_calls)) == (1, 10, 1)


@pytest.mark.parametrize(("other_name", "calls"), [("planner", 1), ("critic", 2)])
def test_agents_side_by_side_are_one_only_if_they_have_one_name(other_name, calls):
    capture = Capture()
    with capture.workflow() as root, capture.agent() as one:
        with capture.agent(name=other_name, scope="other", context=trace.set_span_in_context(root)) as other:
            for call in (capture.chat, capture.tool):
                with call(context=trace.set_span_in_context(one)):
                    done(call(context=trace.set_span_in_context(other), scope="other"))
    assert (*counts(capture), len(capture.event().tool_calls)) == (calls, 10 * calls, calls)
