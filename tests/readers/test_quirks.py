"""Frameworks' less usual modes, as spans with the attributes that those frameworks write."""

import json

import pytest
from opentelemetry import trace

from agent_capture import ToolActivity
from agent_capture.readers.frameworks.crewai import note_role
from tests.readers.spans import Capture, asks, done, said

AGNO = "openinference.instrumentation.agno"
ADK = "openinference.instrumentation.google_adk"
CREWAI = "openinference.instrumentation.crewai"
LLAMAINDEX = "opentelemetry.instrumentation.llamaindex"
STRANDS = "strands.telemetry.tracer"
UUID = "8a658119-a1a8-40cb-8b5f-72b785a27a00"


class WaitingForEvent(Exception):
    pass


def span(capture, kind, name, given=None, gave=None, more=None, **options):
    """One in OpenInference's conventions."""
    values = {"openinference.span.kind": kind, "input.value": given, "output.value": gave, **(more or {})}
    return capture.start(name, {key: value for key, value in values.items() if value is not None}, **options)


def llm(capture, reply=None, **options):
    return span(capture, "LLM", "invoke", gave=reply and json.dumps([said("assistant", reply)]), **options)


def outcome(capture):
    return capture.event().status, capture.event().output_text


@pytest.mark.parametrize("logger", ["in_process_runtime.events", "agent_runtime.core", "workflows.verbose"])
def test_framework_loggers_that_are_not_named_after_their_package_are_guarded(logger):
    capture = Capture()
    capture.logger(logger).emit(body="Sending the message 'my private question'")
    assert [log.body for log in capture.logs()] == [None]


@pytest.mark.parametrize(
    ("recorded", "last", "answer"),
    [
        ("On Monday.", {"reply": '{"summary": "asked about an order"}'}, "On Monday."),
        ("One moment.On Monday.", {"reply": '{"summary": "asked about an order"}'}, "On Monday."),
        ("On Monday.", {"error": RuntimeError("the summary was refused")}, "On Monday."),
        ("On [day].", {"reply": "{}"}, "On [day]."),
    ],
)
def test_agno_housekeeping_is_not_the_answer_and_a_hook_has_the_last_word(recorded, last, answer):
    capture = Capture(AGNO)
    with span(capture, "AGENT", "shop.run", "When?", recorded):
        done(llm(capture, "On Monday."), llm(capture, **last))
    assert outcome(capture) == ("completed", answer)


def test_an_agno_stream_that_fails_after_some_words_has_failed():
    capture = Capture(AGNO)
    with span(capture, "AGENT", "shop.run", "When?", "One moment."):
        request = json.dumps([said("assistant", "One moment.", asks("1"))])
        done(span(capture, "LLM", "invoke", gave=request), llm(capture, error=RuntimeError()))
    assert outcome(capture) == ("failed", "")


@pytest.mark.parametrize(("leader_goes_on", "expected"), [(True, ("completed", "Sorry.")), (False, ("failed", ""))])
def test_a_team_may_get_over_a_members_failure(leader_goes_on, expected):
    capture = Capture(AGNO)
    with span(capture, "AGENT", "team.run", "When?"):
        done(llm(capture), span(capture, "AGENT", "member.run", error=RuntimeError()))
        if leader_goes_on:
            done(llm(capture, "Sorry."))
    assert outcome(capture) == expected


def test_a_guardrails_agent_that_is_traced_as_a_sibling_has_neither_question_nor_answer():
    capture = Capture("opentelemetry.instrumentation.openai_agents")
    with capture.workflow() as root:
        beside = {"context": trace.set_span_in_context(root), "name": "guard"}
        with capture.agent():
            with capture.agent(**beside):
                done(capture.chat("Judge this: When?", "Harmless."))
            done(capture.chat("When?", "On Monday."))
            with capture.agent(**beside, error=RuntimeError()):
                done(capture.chat("On Monday.", "Polite."))
    assert (capture.event().input_text, *outcome(capture)) == ("When?", "completed", "On Monday.")


def test_langfuse_tokens_include_those_with_a_key_of_their_own():
    capture = Capture("langfuse-sdk")
    usage = {"input": 3, "input_cache_read": 8, "input_priority": 11, "output": 3, "output_reasoning": 4, "total": 18}
    turn = {"langfuse.observation.type": "generation", "langfuse.observation.usage_details": json.dumps(usage)}
    with capture.start("shop", {"langfuse.observation.type": "agent"}):
        done(capture.start("model", turn))
    assert (capture.event().metadata["input_tokens"], capture.event().metadata["output_tokens"]) == (11, 7)


@pytest.mark.parametrize(
    ("state", "answer"),
    [
        ({"question": "When?", "answer": "On Monday.", "grade": "yes"}, "On Monday."),
        ({"messages": [], "structured_response": {"day": 1}}, '{"day":1}'),
        ({"messages": [said("assistant", "On Monday.")], "answer": "a draft"}, "On Monday."),
        ({"messages": [said("user", "When?")], "answer": "On Monday."}, "On Monday."),
        ({"question": "When?", "grade": "yes"}, "yes"),
        ({"question": "When?", "answer": "An earlier run's, or the user's own."}, "yes"),
    ],
)
@pytest.mark.parametrize("scope", ["openinference.instrumentation.langchain", "langfuse-sdk"])
def test_a_graphs_answer_comes_from_its_state(scope, state, answer):
    capture = Capture(scope)
    if scope == "langfuse-sdk":
        fields = {"type": "agent", "metadata.is_langchain_root": True, "output": json.dumps(state)}
        root = capture.start("rag", {f"langfuse.observation.{key}": value for key, value in fields.items()})
    else:
        root = span(capture, "AGENT", "rag_agent", gave=json.dumps(state))
    with root:
        done(capture.chat("When?", "On Monday.", scope="app"), capture.chat("Is it grounded?", "yes", scope="app"))
    assert outcome(capture) == ("completed", answer)


def test_a_command_under_langfuse_gives_its_tool_message():
    capture = Capture("langfuse-sdk")
    messages = [{"type": "human", "content": "When?"}, {"type": "tool", "content": "moved", "tool_call_id": "1"}]
    output = json.dumps({"graph": "__parent__", "update": {"messages": messages}})
    with capture.start("shop", {"langfuse.observation.type": "agent"}):
        done(capture.start("transfer", {"langfuse.observation.type": "tool", "langfuse.observation.output": output}))
    assert capture.event().tool_calls == (ToolActivity("transfer", None, "moved"),)


@pytest.mark.parametrize(("text", "value"), [("[1] says so", "[1] says so"), ('{"error_rate": 2}', {"error_rate": 2})])
def test_a_subclass_of_str_reads_like_a_str(text, value):
    capture = Capture()
    with capture.agent("q"):
        done(capture.tool(result=type("AgentText", (str,), {})(text)))
    assert (capture.record().tool_calls, capture.record().truncated) == ((ToolActivity("search", None, value),), False)


def test_a_subclass_of_str_counts_against_the_memory_limit():
    capture = Capture()
    with capture.agent():
        done(capture.tool(result=type("AgentText", (str,), {})("x" * 100_000)))
        assert capture.processor.stats.held_bytes > 100_000


@pytest.mark.parametrize(("reply", "status"), [(["On Monday."], "completed"), ([asks("1")], "cancelled")])
def test_a_strands_stream_may_be_left_once_it_has_given_its_answer(reply, status):
    capture = Capture(STRANDS)
    with capture.agent("When?", attributes={"error.type": "GeneratorExit"}):
        done(capture.chat("When?", [said("assistant", *reply) | {"finish_reason": "end_turn"}]))
    assert capture.event().status == status


def test_a_strands_agent_that_a_limit_stops_has_failed():
    capture = Capture(STRANDS)
    with capture.agent("When?") as agent:
        agent.add_event("gen_ai.choice", {"message": "", "finish_reason": "limit_turns"})
    assert outcome(capture) == ("failed", "")


@pytest.mark.parametrize(
    ("attributes", "status"),
    [
        ({"gen_ai.request.model": "m-1"}, "cancelled"),
        ({"gen_ai.request.model": "m-1", "gen_ai.response.finish_reasons": '["stop"]'}, "completed"),
        ({"gen_ai.request.model": "m-1", "error.type": "Refused"}, "failed"),
        ({}, "completed"),
    ],
)
def test_an_agent_framework_span_that_ends_with_no_word_was_left(attributes, status):
    capture = Capture("agent_framework")
    done(capture.agent(attributes=attributes))
    assert capture.event().status == status


def test_an_exception_that_garbage_collection_interrupts_does_not_fail_a_left_stream():
    capture = Capture("agent_framework")
    agent = capture.tracer("agent_framework").start_span("invoke_agent shop", attributes={"gen_ai.request.model": "m"})
    try:
        raise KeyError
    except KeyError:
        agent.end()
    assert (capture.event().status, capture.event().error_type) == ("cancelled", None)


def test_generated_ids_are_no_names():
    capture = Capture("agent_framework")
    done(capture.agent(name=UUID), capture.workflow(f"WorkflowBuilder-{UUID}"), capture.agent(name=f"shop-{UUID}"))
    assert [event.agent_name for event in capture.events()] == ["agent", "WorkflowBuilder", f"shop-{UUID}"]


@pytest.mark.parametrize("form", ["{}", "INFO:semantic_kernel.utils:{}", "12:00 {} [main]"])
def test_semantic_kernel_messages_are_read_through_any_log_format(form):
    capture = Capture("semantic_kernel.utils")
    with capture.agent(), capture.chat():
        body = form.format(json.dumps({"role": "user", "content": "¿Cuándo?"}))
        capture.logger("semantic_kernel.utils").emit(body=body, attributes={"event.name": "gen_ai.user.message"})
    assert capture.event().input_text == "¿Cuándo?"


def test_a_smolagents_run_result_gives_its_output():
    capture = Capture("openinference.instrumentation.smolagents")
    result = "RunResult(output=\"It's\\nMonday\", state='success', steps=[{'task': 'When?'}])"
    with span(capture, "AGENT", "shop.run", gave=result):
        done(llm(capture, "Thought: I know.\n<code>final_answer(day)</code>"))
    assert outcome(capture) == ("completed", "It's\nMonday")


def test_pydantic_ai_tool_return_gives_its_value():
    capture = Capture("pydantic-ai")
    with capture.agent("q"):
        done(capture.tool(result={"return_value": "shipped", "content": ["more"], "kind": "tool-return"}))
    assert capture.event().tool_calls[0].result == "shipped"


def test_autogen_answers_with_all_of_the_last_turns_results():
    capture = Capture("autogen-core")
    with capture.agent():
        done(capture.chat("q", [said("assistant", asks("1"), asks("2"))], scope="app"))
        done(capture.tool(result="shipped", call_id="1"), capture.tool(result="lost", call_id="2"))
    assert outcome(capture) == ("completed", "shipped\nlost")


@pytest.mark.parametrize(("again", "results"), [({"order": 7}, ["yes"]), ({"order": 8}, [None, "yes"])])
def test_a_call_that_is_run_again_after_its_pause_is_one_call(again, results):
    capture = Capture()
    with capture.agent("q"):
        done(capture.tool(arguments={"order": 7}, error=WaitingForEvent()))
        done(capture.tool(arguments=again, result="yes"), capture.chat("q", "Done."))
    assert [call.result for call in capture.event().tool_calls] == results


def test_an_adk_stream_is_put_together_unless_its_last_message_repeats_it():
    def chunks(*texts):
        return [said("assistant", text) | {"finish_reason": "" if n < 2 else "stop"} for n, text in enumerate(texts)]

    capture = Capture("gcp.vertex.agent")
    for output in (chunks("On M", "ond", "ay."), chunks("On M", "onday.", "On Monday.")):
        with capture.agent():
            done(capture.chat("When?", output))
    assert [event.output_text for event in capture.events()] == ["On Monday."] * 2


def test_an_adk_run_that_is_left_at_its_answer_does_not_swallow_the_next():
    def turn(question, answer):
        finished = {"gen_ai.response.finish_reasons": ["stop"]}
        return span(capture, "LLM", "call_llm", question, json.dumps([said("assistant", answer)]), finished)

    capture = Capture(ADK)
    with span(capture, "CHAIN", "invocation [app]", more={"error.type": "GeneratorExit"}):
        done(turn("When?", "On Monday."))
        with span(capture, "CHAIN", "invocation [app]"):
            done(turn("Where?", "At home."))
    assert [(event.status, event.input_text, event.output_text) for event in capture.events()] == [
        ("completed", "Where?", "At home."),
        ("completed", "When?", "On Monday."),
    ]


def test_a_llamaindex_run_goes_on_after_its_span_is_ended_with_the_first_stream():
    def task(event, **options):
        attributes = {"traceloop.span.kind": "task", "traceloop.entity.output": json.dumps(event)}
        return capture.start("BaseWorkflowAgent.task", attributes, **options)

    capture = Capture(LLAMAINDEX)
    setup = {"input": [said("user", "When?")], "current_agent_name": "shop"}
    with capture.start("FunctionAgent.workflow", {"traceloop.span.kind": "workflow"}) as root:
        done(task(setup), capture.chat("When?", [said("assistant", asks("1"))], scope="app"))
    late = {"context": trace.set_span_in_context(root)}
    done(task(setup, **late), capture.chat("When?", "On Monday.", scope="app", **late))
    assert capture.events() == []
    done(task({"result": {}}, **late))
    assert (*outcome(capture), capture.event().metadata["model_turns"]) == ("completed", "On Monday.", 2)
    assert capture.event().metadata["duration_ms"] > (root.end_time - root.start_time) / 1e6


def test_a_crewai_kickoff_that_only_returns_a_stream_is_no_run():
    capture = Capture(CREWAI)
    placeholder = "<crewai.types.streaming.CrewStreamingOutput object at 0x7f>"
    done(*(span(capture, "CHAIN", f"Crew_{UUID}.kickoff", gave=result) for result in (placeholder, "On Monday.")))
    assert (capture.event().agent_name, *outcome(capture)) == ("Crew", "completed", "On Monday.")


@pytest.mark.parametrize(
    ("name", "role"), [("Task._execute_core", None), ("Planner.Sum up: When.execute", "Task Execution Planner")]
)
def test_crewais_planner_gives_a_run_neither_its_name_nor_its_input(name, role):
    capture = Capture(CREWAI)
    with span(capture, "CHAIN", "crew.kickoff"):
        done(span(capture, "AGENT", name, more={"graph.node.id": role, "task_description": "Sum up: When?"}))
        done(span(capture, "AGENT", "shop.execute", more={"graph.node.id": "shop", "task_description": "When?"}))
    assert (capture.event().agent_name, capture.event().input_text) == ("shop", "When?")
    capture.assert_no_leak("Sum up")


def test_a_role_that_crewai_has_filled_is_exported_and_recorded_as_written():
    note_role("Ada Lovelace Researcher", "{topic} Researcher")
    capture = Capture("openinference.instrumentation.crewai", redactor=None)
    attributes = {"openinference.span.kind": "AGENT", "graph.node.id": "Ada Lovelace Researcher"}
    done(capture.start("Ada Lovelace Researcher._execute_core", attributes))
    assert capture.record().agent_name == "{topic} Researcher"
    capture.assert_no_leak("Lovelace")
