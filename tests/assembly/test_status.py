import asyncio

import pytest
from opentelemetry.trace import StatusCode

from tests.readers.spans import Capture, asks, done, said, told

OPENAI_AGENTS = "opentelemetry.instrumentation.genai.openai_agents"


class GraphInterrupt(Exception):
    pass


class ParentCommand(Exception):
    pass


class AgentGenerationError(Exception):
    pass


def outcome(capture):
    event = capture.event()
    assert event.failed == (event.status == "failed")
    return event.status, event.error_type, event.output_text


def test_a_failed_run_has_its_class_and_message_and_no_output():
    capture = Capture()
    with pytest.raises(asyncio.InvalidStateError), capture.agent("q", "half an answer"):
        raise asyncio.InvalidStateError("no such order")
    assert outcome(capture) == ("failed", "InvalidStateError", "")
    assert capture.event().metadata["error_message"] == "no such order"


@pytest.mark.parametrize("recorded", ["pkg.errors.Refused", "<class 'pkg.Refused'>", "<class 'Refused'>", "Refused"])
def test_error_type_is_the_bare_class_name(recorded):
    capture = Capture()
    done(capture.agent("q", attributes={"error.type": recorded}))
    assert outcome(capture) == ("failed", "Refused", "")


def test_wait_for_cancels_a_run_whose_status_stays_unset():
    capture = Capture()

    async def run():
        with capture.agent("q"), capture.chat("q"):
            await asyncio.sleep(60)

    with pytest.raises(asyncio.TimeoutError):
        asyncio.run(asyncio.wait_for(run(), 0.01))
    assert capture.span("invoke_agent planner").status.status_code is StatusCode.UNSET
    assert outcome(capture) == ("cancelled", None, "")


def test_a_timeout_that_the_run_itself_raises_is_a_failure():
    capture = Capture()

    async def call():
        with capture.chat("q"):
            await asyncio.sleep(60)

    async def run():
        with capture.agent("q"):
            await asyncio.wait_for(call(), 0.01)

    with pytest.raises(asyncio.TimeoutError):
        asyncio.run(run())
    assert outcome(capture) == ("failed", "TimeoutError", "")


def test_a_cancellation_outweighs_an_error_that_the_run_had_got_over():
    capture = Capture()
    with pytest.raises(asyncio.CancelledError), capture.agent("q") as span:
        span.record_exception(ValueError("handled"))
        raise asyncio.CancelledError
    assert outcome(capture)[0] == "cancelled"


@pytest.mark.parametrize(
    ("scope", "finish_reasons", "status"),
    [
        ("app", ["stop"], "cancelled"),
        ("gcp.vertex.agent", ["stop"], "completed"),
        ("gcp.vertex.agent", [], "cancelled"),
    ],
)
def test_a_stream_that_its_reader_closes(scope, finish_reasons, status):
    capture = Capture(scope)

    def stream():
        with capture.agent("q"), capture.chat("q", "a", {"gen_ai.response.finish_reasons": finish_reasons}):
            yield "a"

    chunks = stream()
    next(chunks)
    chunks.close()
    assert outcome(capture)[0] == status


def test_a_stream_that_is_reported_as_abandoned_was_cancelled():
    capture = Capture()
    with capture.agent("q", attributes={"error.type": "_OTHER"}) as span:
        span.set_status(StatusCode.ERROR, "abandoned stream")
    assert outcome(capture) == ("cancelled", None, "")


@pytest.mark.parametrize(("output", "status"), [({}, "cancelled"), ({"output.value": "a"}, "completed")])
def test_a_run_that_says_ok_while_its_model_is_still_streaming(output, status):
    capture = Capture("openinference.instrumentation.agno")
    with capture.start("planner.arun", {"openinference.span.kind": "AGENT"} | output) as root:
        done(capture.start("model", {"openinference.span.kind": "LLM"}, end_on_exit=False))
        root.set_status(StatusCode.OK)
    assert outcome(capture)[0] == status


def test_a_span_that_ends_as_its_stream_runs_out_has_completed():
    capture = Capture()
    span = capture.tracer().start_span("invoke_agent planner")
    try:
        next(iter(()))
    except StopIteration:
        span.end()
    assert outcome(capture) == ("completed", None, "")


def test_a_pause_raised_through_the_run_is_no_failure():
    capture = Capture()
    with pytest.raises(GraphInterrupt), capture.agent("q"), capture.tool(arguments={"n": 1}):
        raise GraphInterrupt("may I?")
    assert outcome(capture) == ("interrupted", None, "")
    assert not capture.event().tool_error


def test_a_pause_that_the_framework_catches_still_interrupts_the_run():
    capture = Capture()
    with capture.agent("q"):
        done(capture.chat("q"), capture.tool(error=GraphInterrupt()))
    assert outcome(capture) == ("interrupted", None, "")


def test_a_pause_that_is_settled_within_the_run_does_not():
    capture = Capture()
    with capture.agent("q"):
        done(capture.chat("q"), capture.tool(error=GraphInterrupt()), capture.chat("q", "a"))
    assert outcome(capture) == ("completed", None, "a")


def test_a_handoff_raised_as_an_exception_is_no_tool_error():
    capture = Capture()
    with capture.agent("q", "a"):
        done(capture.tool(error=ParentCommand()))
    assert outcome(capture) == ("completed", None, "a")
    assert not capture.event().tool_error


def test_a_request_left_unanswered_is_a_pause_where_the_framework_shows_no_other_sign():
    capture = Capture("agent_framework")
    with capture.agent("q", attributes={"gen_ai.usage.input_tokens": 10}):
        done(capture.chat("q", [said("assistant", asks("1"), asks("2"))]), capture.tool(result="r", call_id="1"))
    assert outcome(capture)[0] == "interrupted"


@pytest.mark.parametrize(
    ("name", "expected"), [("book_trip", ("interrupted", None, "")), ("Itinerary", ("completed", None, '{"days":2}'))]
)
def test_structured_output_is_not_taken_for_a_pause(name, expected):
    capture = Capture("opentelemetry.instrumentation.genai.langchain")
    reply = [said("assistant", asks("1", name, days=2))]
    with capture.agent("q", reply):
        done(capture.chat("q", reply))
    assert outcome(capture) == expected


@pytest.mark.parametrize("scope", ["app", OPENAI_AGENTS])
def test_a_workflow_that_says_ok_although_its_agent_failed(scope):
    capture = Capture(scope)
    with capture.workflow() as root:
        with capture.agent(attributes={"error.type": "_OTHER"}):
            done(capture.chat("q"), capture.tool(error=KeyError("got over")), capture.chat(error=OSError("refused")))
        root.set_status(StatusCode.OK)
    assert outcome(capture) == ("failed", "OSError", "")
    assert capture.event().error_message == "refused"


def test_a_workflow_whose_next_agent_succeeds_has_completed():
    capture = Capture()
    with capture.workflow():
        done(capture.agent("q", error=OSError()), capture.agent("q", "a", name="fallback"))
    assert outcome(capture) == ("completed", None, "a")
    assert capture.event().agent_name == "planner"


def test_a_model_error_that_a_retry_recovers_from():
    capture = Capture(OPENAI_AGENTS)
    with capture.agent():
        done(capture.chat("q", error=OSError("429")), capture.chat("q", "a"))
    assert outcome(capture) == ("completed", None, "a")
    assert capture.event().metadata["model_turns"] == 2


def test_a_failed_sub_agent_fails_only_its_tool_call():
    capture = Capture()
    with capture.agent("q"):
        with capture.tool(error=OSError("down")):
            done(capture.agent("task", name="helper", error=OSError("down")))
        done(capture.chat([told("1", "down")], "a"))
    assert outcome(capture) == ("completed", None, "a")
    assert capture.event().tool_error


@pytest.mark.parametrize(("error", "status"), [(OSError, "abandoned"), (AgentGenerationError, "failed")])
def test_a_run_that_never_ends_is_closed_by_the_next_one_on_its_thread(error, status):
    capture = Capture("openinference.instrumentation.smolagents")
    agent = {"openinference.span.kind": "AGENT", "input.value": '{"task": "q"}'}
    with capture.start("broken.run", agent, end_on_exit=False):
        with capture.start("Step 1", {"openinference.span.kind": "CHAIN"}, error=error("refused")):
            done(capture.start("managed.run", agent))
        done(capture.start("later.run", agent | {"output.value": "a"}))
    assert [(e.agent_name, e.status, e.error_type, e.input_text, e.output_text) for e in capture.events()] == [
        ("broken", status, error.__name__, "q", ""),
        ("later", "completed", None, "q", "a"),
    ]


def test_a_workflow_inside_the_root_does_not_hide_its_agents_failure():
    capture = Capture()
    with capture.workflow(), capture.workflow("stage"):
        done(capture.agent("q", error=KeyError()))
    assert (capture.event().status, capture.event().error_type) == ("failed", "KeyError")


def test_a_flow_whose_span_never_ends_fails_with_its_method():
    capture, chain = Capture("openinference.instrumentation.crewai"), {"openinference.span.kind": "CHAIN"}
    with capture.start("Desk.kickoff", chain, end_on_exit=False):
        with capture.start("Desk.answer", chain | {"flow.node.name": "answer"}) as method:
            method.set_status(StatusCode.ERROR, "no such order")
    assert (capture.event().status, capture.event().error_message) == ("failed", "no such order")


@pytest.mark.parametrize(("code", "status"), [(StatusCode.UNSET, "failed"), (StatusCode.OK, "completed")])
def test_a_span_that_ends_in_a_handler_has_failed_unless_it_says_otherwise(code, status):
    capture = Capture()
    span = capture.tracer("app").start_span(
        "invoke_agent planner", attributes={"gen_ai.operation.name": "invoke_agent"}
    )
    try:
        raise KeyError("cache")
    except KeyError:
        span.set_status(code)
        span.end()
    assert capture.event().status == status
