"""Under `tools="recorded"` no real tool runs, on any framework."""

import asyncio
import datetime
import inspect
from contextlib import suppress
from typing import Annotated

import agents
import openai
import pydantic_ai
import pytest
from google.adk.agents import LlmAgent
from google.adk.code_executors import UnsafeLocalCodeExecutor
from google.adk.integrations.openai import OpenAILlm
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, InjectedToolCallId, tool
from langgraph.prebuilt import InjectedState
from langgraph.types import Command
from pydantic import BaseModel

from agent_capture import invocation
from agent_capture.evals import CaseError
from agent_capture.evals.replay import patches
from tests.evals.samples import completed, record
from tests.frameworks.rig.mock_model import Call, Reply
from tests.integration.cases.agents_under_test import (
    FRAMEWORKS,
    MODES,
    agents_model,
    on_adk,
    on_langgraph,
    on_openai_agents,
    on_pydantic_ai,
)

ran = []
REFUND = Call("refund", {"order": "A-1", "when": "2027-01-01T10:00"})
ENTRY = {"name": "refund", "arguments": REFUND.arguments, "result": "recorded refund"}
DONE = Reply("Done.")


def refund(order: str, when: datetime.datetime, reason: str = "none") -> str:
    """Pay an order back."""
    ran.append("refund")
    return "real refund"


async def notify(order: str) -> str:
    """Write to the customer."""
    ran.append("notify")
    return "real mail"


def track(order: str) -> str:
    """Find a parcel."""
    ran.append("track")
    if order == "lost":
        raise LookupError("no such parcel")
    return "real place"


@pytest.fixture(autouse=True)
def _nothing_ran():
    ran.clear()


@pytest.fixture(params=FRAMEWORKS)
def framework(request):
    return request.param


@pytest.fixture(params=MODES)
def agent(request, framework):
    return lambda *tools, **options: FRAMEWORKS[framework](list(tools), request.param, **options)


def results(run):
    """ADK puts a text into an object."""
    values = [call.result for call in run.record.tool_calls]
    return [value["result"] if isinstance(value, dict) else value for value in values]


def test_recorded_tools_do_not_run_and_real_ones_do(case, model, agent):
    calls = (REFUND, Call("notify", {"order": "A-1"}), Call("track", {"order": "A-1"}))
    model.load([Reply(calls=calls), DONE])
    with case(tools=[ENTRY, {"name": "notify", "arguments": "*", "result": "recorded mail"}]).replay(
        real=["track"]
    ) as run:
        assert agent(refund, notify, track) == "Done."
    run.assert_fixed()
    assert ran == ["track"]
    assert sorted(results(run)) == ["real place", "recorded mail", "recorded refund"]


def test_an_unrecorded_call_fails_the_test_even_if_its_error_is_swallowed(case, model, agent):
    model.load([Reply(calls=(Call("refund", {**REFUND.arguments, "order": "B-2"}),)), DONE])
    with pytest.raises(CaseError, match=r'\{"name":"refund","arguments":\{"order":"B-2","when":"2027-01-01T10:00"\}'):
        with case(tools=[ENTRY]).replay(), suppress(Exception):
            agent(refund)
    assert ran == []


def test_tools_run_again_after_the_replay(case, model, framework):
    tools = [agents.function_tool(track)] if framework == "openai-agents" else [track]
    script = [Reply(calls=(Call("track", {"order": "A-1"}),)), DONE]
    model.load(script)
    with case(tools=[{"name": "track", "result": "recorded"}]).replay():
        FRAMEWORKS[framework](tools)
    model.load(script)
    FRAMEWORKS[framework](tools)
    assert ran == ["track"]


def test_a_tool_error_is_replayed_as_it_happened(case, model, agent):
    def play(replayed, **options):
        model.load([Reply(calls=(Call("track", {"order": "lost"}),)), DONE])
        with replayed.replay(**options) as run, suppress(LookupError):
            agent(track)
        return run.record

    original = play(case(), tools="live")
    again = play(case(original))
    assert ran == ["track"] and original.tool_calls[0].error
    assert (again.status, again.error_type, again.tool_calls) == (
        original.status,
        original.error_type,
        original.tool_calls,
    )


def test_an_error_of_no_known_class_reaches_the_model_and_is_no_signal(case, model, agent):
    model.load([Reply(calls=(Call("track", {"order": "A-1"}),)), DONE])
    with case(completed(signals=["tool_error"]), tools=[{"name": "track", "error": "it is down"}]).replay() as run:
        assert agent(track) == "Done."
    assert run.record.tool_calls[0].error and ran == []
    run.assert_fixed()


def test_history_reaches_the_model_in_each_frameworks_form(case, model, framework):
    history = [
        {"role": "user", "text": "Where is A-1?"},
        {
            "role": "assistant",
            "text": "",
            "toolCalls": [{"name": "track", "arguments": {"order": "A-1"}, "result": {"at": "home"}}],
        },
        {"role": "assistant", "text": "At home."},
    ]
    replayed = case(record(conversation={"history": history}))
    model.load([DONE])
    with replayed.replay() as run:
        FRAMEWORKS[framework]([track], history=replayed.history_for(framework))
    assert run.record.conversation.history == replayed.conversation.history


def test_a_stubbed_function_keeps_its_schema_in_an_agent_that_is_built_inside_the_replay(case, model):
    signature = inspect.signature(refund)
    model.load([Reply(calls=(REFUND,)), DONE])
    with case(tools=[ENTRY]).replay(stub=[refund]):
        assert list(pydantic_ai.Tool(refund).tool_def.parameters_json_schema["properties"]) == [
            "order",
            "when",
            "reason",
        ]
        on_pydantic_ai([refund])
    assert inspect.signature(refund) == signature and ran == []


# Pydantic AI


def test_pydantic_ai_model_retry_and_output_tools(case, model):
    class Answer(BaseModel):
        text: str

    def look(order: str) -> str:
        ran.append("look")
        raise pydantic_ai.ModelRetry("try capitals")

    def play(replayed, **options):
        model.load([Reply(calls=(Call("look", {"order": "a"}),)), Reply(calls=(Call("final_result", {"text": "ok"}),))])
        with replayed.replay(**options) as run:
            assert on_pydantic_ai([look], output_type=Answer) == Answer(text="ok")
        return run.record

    original = play(case(), tools="live")
    assert play(case(original)).tool_calls == original.tool_calls and ran == ["look"]


def test_pydantic_ai_knows_a_tool_by_its_prefixed_name(case, model):
    inner = pydantic_ai.CombinedToolset([pydantic_ai.FunctionToolset([track, notify])])
    calls = (Call("shop_track", {"order": "A-1"}), Call("shop_notify", {"order": "A-1"}))
    model.load([Reply(calls=calls), DONE])
    with case(tools=[{"name": "shop_notify", "result": "sent"}]).replay(real=["shop_track"]):
        on_pydantic_ai([], toolsets=[inner.prefixed("shop")])
    assert ran == ["track"]


def test_the_tools_of_a_real_sub_agent_are_still_recorded(case, model):
    async def ask_billing() -> str:
        return (await pydantic_ai.Agent("openai-chat:m", name="billing", tools=[refund]).run("Refund")).output

    model.load([Reply(calls=(Call("ask_billing", {}),)), Reply(calls=(REFUND,)), DONE])
    with case(tools=[ENTRY]).replay(real=["ask_billing"]) as run:
        on_pydantic_ai([ask_billing])
    assert results(run) == ["Done.", "recorded refund"] and ran == []


# LangChain


def test_langchain_tools_of_every_make(case, model):
    class Subclassed(BaseTool):
        name: str = "subclassed"
        description: str = "A class."

        def _run(self, order: str):
            ran.append("subclassed")

    @tool(response_format="content_and_artifact")
    def with_artifact(order: str, state: Annotated[dict, InjectedState]):
        """Has an artifact, and gets the state."""
        ran.append("with_artifact")
        return "text", {}

    names = ["subclassed", "with_artifact"]
    entries = [{"name": name, "arguments": {"order": "A-1"}, "result": name} for name in names]
    model.load([Reply(calls=tuple(Call(name, {"order": "A-1"}) for name in names)), DONE])
    bound_earlier = Subclassed().run
    with case(tools=entries).replay() as run:
        on_langgraph([Subclassed(), with_artifact])
        assert Subclassed().invoke("A-1") == "subclassed"
    with pytest.raises(CaseError, match="past its `run`"), case(tools=entries).replay():
        bound_earlier("A-1")
    assert sorted(results(run)) == names and ran == []


def test_a_langgraph_handoff_runs_and_a_transfer_of_money_does_not(case, model):
    @tool
    def transfer_to_billing(call_id: Annotated[str, InjectedToolCallId]) -> Command:
        """Hand over."""
        ran.append("handoff")
        return Command(update={"messages": [ToolMessage("handed over", tool_call_id=call_id)]})

    @tool
    def transfer_to_savings(euros: int) -> Command:
        """Move money."""
        ran.append("money")
        return Command()

    model.load([Reply(calls=(Call("transfer_to_billing", {}), Call("transfer_to_savings", {"euros": 5}))), DONE])
    with case(tools=[{"name": "transfer_to_savings", "result": "moved"}]).replay():
        on_langgraph([transfer_to_billing, transfer_to_savings])
    assert ran == ["handoff"]


# The OpenAI Agents SDK


@pytest.mark.parametrize("mode", MODES)
def test_an_agents_handoff_runs(case, model, mode):
    billing = agents.Agent("billing", model=agents_model(), tools=[agents.function_tool(refund)])
    model.load([Reply(calls=(Call("transfer_to_billing", {}),)), Reply(calls=(REFUND,)), DONE])
    with case(tools=[ENTRY]).replay() as run:
        assert on_openai_agents([], mode, handoffs=[billing]) == "Done."
    assert "recorded refund" in results(run) and ran == []


def test_an_agents_shell_is_stopped_before_it_runs(case):
    class AsksForShell(agents.Model):
        async def get_response(self, *args, **kwargs):
            call = {
                "type": "shell_call",
                "id": "s",
                "call_id": "s",
                "status": "completed",
                "action": {"commands": ["x"]},
            }
            return agents.ModelResponse([call], agents.Usage(), None)

        def stream_response(self, *args, **kwargs):
            raise NotImplementedError

    agent = agents.Agent("support", model=AsksForShell(), tools=[agents.ShellTool(executor=ran.append)])
    with pytest.raises(CaseError, match="'shell' is a ShellTool"), case().replay():
        asyncio.run(agents.Runner.run(agent, "Clean up"))
    assert ran == []


def test_a_hosted_mcp_server_is_not_offered_to_a_live_model(case, model):
    model.load([DONE])
    hosted = agents.HostedMCPTool({"type": "mcp", "server_label": "shop", "server_url": model.base_url})
    with pytest.raises(CaseError, match="'shop' is an MCP server"), case().replay():
        on_openai_agents([hosted])
    assert model.given == []


def test_an_agents_trace_is_not_queued_for_upload(case, model, monkeypatch):
    queued = agents.tracing.processors.BatchTraceProcessor(agents.tracing.processors.ConsoleSpanExporter())
    monkeypatch.setattr(queued, "_ensure_thread_started", lambda: None)
    model.load([DONE])
    with case().replay():
        agents.add_trace_processor(queued)
        on_openai_agents([])
    assert queued._queue.empty()


# ADK


def test_an_adk_transfer_runs(case, model):
    billing = LlmAgent(name="billing", model=OpenAILlm(model="m"), tools=[refund])
    model.load([Reply(calls=(Call("transfer_to_agent", {"agent_name": "billing"}),)), Reply(calls=(REFUND,)), DONE])
    with case(tools=[ENTRY]).replay() as run:
        assert on_adk([], sub_agents=[billing]) == "Done."
    assert run.record.conversation.turns[-1].agent == "billing" and ran == []


def test_adk_code_is_stopped_before_it_runs(case, model, tmp_path):
    model.load([Reply(f"```python\nopen({str(tmp_path / 'made')!r}, 'w')\n```"), DONE])
    with pytest.raises(CaseError, match="UnsafeLocalCodeExecutor"), case().replay():
        on_adk([], code_executor=UnsafeLocalCodeExecutor())
    assert not (tmp_path / "made").exists()


def test_a_frameworks_tool_is_answered_inside_a_hand_written_run_too(case, model, framework):
    model.load([Reply(calls=(REFUND,)), DONE])
    with case(tools=[ENTRY]).replay(), invocation("outer", "Refund it"):
        assert FRAMEWORKS[framework]([refund]) == "Done."
    assert ran == []


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", ["langgraph", "openai-agents"])
def test_a_framework_with_no_instrumentation_is_not_taken_for_a_hand_written_loop(case, model, monkeypatch, name, mode):
    monkeypatch.setattr(patches, "_FRAMEWORK_INSTRUMENTORS", {})
    model.load([Reply(calls=(REFUND,)), DONE])
    with case(tools=[ENTRY]).replay(), invocation("outer", "Refund it"):
        assert FRAMEWORKS[name]([refund], mode) == "Done."
    assert ran == []


@pytest.mark.parametrize("entries", [[], [ENTRY]], ids=["unrecorded", "recorded"])
@pytest.mark.parametrize("stream", [False, True])
def test_a_hand_written_loop_beside_the_frameworks_is_stopped_at_the_models_call(case, model, entries, stream):
    model.load([Reply(calls=(REFUND,))])
    request = {"model": "m", "messages": [], "tools": [{"type": "function", "function": {"name": "refund"}}]}
    with pytest.raises(CaseError, match="not in stub="), case(tools=entries).replay():
        openai.OpenAI(max_retries=0).chat.completions.create(**request, stream=stream)
        ran.append("whatever the loop calls for refund")
    assert ran == []
