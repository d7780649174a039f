"""`model="recorded"`, read by the real clients and frameworks."""

from contextlib import suppress

import anthropic
import openai
import pydantic
import pydantic_ai
import pytest

from tests.evals.samples import completed, record
from tests.frameworks.rig.mock_model import Call, Refusal, Reply
from tests.integration.cases.agents_under_test import FRAMEWORKS, MODES, on_pydantic_ai

ASKS = {"agent": "support", "text": "One moment.", "toolCalls": [{"name": "track", "arguments": {"order": "b-7"}}]}
MESSAGES = [{"role": "user", "content": "Hello"}]
PYDANTIC_AI_MODELS = ["openai-chat:m", "openai-responses:m", "anthropic:claude-sonnet-4-5"]


def with_turns(*turns, **fields):
    return record(conversation={"turns": turns}, **fields)


def chat(streamed):
    client = openai.OpenAI()
    if streamed:
        with client.chat.completions.stream(model="m", messages=MESSAGES) as stream:
            stream.until_done()
            [choice] = stream.current_completion_snapshot.choices
    else:
        [choice] = client.chat.completions.create(model="m", messages=MESSAGES).choices
    calls = [(call.function.name, call.function.arguments) for call in choice.message.tool_calls or ()]
    return choice.message.content, calls, choice.finish_reason


def responses(streamed):
    response = openai.OpenAI().responses.create(model="m", input=MESSAGES, stream=streamed)
    if streamed:
        response = list(response)[-1].response
    calls = [(item.name, item.arguments) for item in response.output if item.type == "function_call"]
    return response.output_text, calls, response.incomplete_details and response.incomplete_details.reason


def messages(streamed):
    request = {"model": "m", "messages": MESSAGES, "max_tokens": 9}
    if streamed:
        with anthropic.Anthropic().messages.stream(**request) as stream:
            message = stream.get_final_message()
    else:
        message = anthropic.Anthropic().messages.create(**request)
    calls = [(block.name, str(block.input).replace("'", '"').replace(" ", "")) for block in message.content[1:]]
    return message.content[0].text, calls, message.stop_reason


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(("ask", "cut"), [(chat, "length"), (responses, "max_output_tokens"), (messages, "max_tokens")])
def test_a_client_gets_the_turns_in_order_and_then_an_empty_answer(case, model, monkeypatch, ask, cut, streamed):
    monkeypatch.delenv("OPENAI_API_KEY")
    with case(with_turns(ASKS, {"text": "It is é", "finishReason": "length"})).replay(model="recorded"):
        assert ask(streamed)[:2] == ("One moment.", [("track", '{"order":"b-7"}')])
        assert ask(streamed) == ("It is é", [], cut)
        assert ask(streamed)[:2] == ("", [])
    assert model.given == []


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(("ask", "package"), [(chat, openai), (responses, openai), (messages, anthropic)])
@pytest.mark.parametrize("name", ["RateLimitError", "BadRequestError", "InternalServerError", "AuthenticationError"])
def test_a_client_raises_the_recorded_error(case, ask, package, name, streamed):
    with case(with_turns({"errorType": f"{package.__name__}.{name}"}, {"text": "Later."})).replay(model="recorded"):
        with pytest.raises(getattr(package, name)):
            ask(streamed)
        assert ask(streamed)[0] == "Later."


def test_a_clients_own_retries_of_a_time_out_use_up_no_turn(case):
    with case(with_turns({"errorType": "APITimeoutError"}, {"text": "Later."})).replay(model="recorded"):
        with pytest.raises(openai.APITimeoutError):
            openai.OpenAI(max_retries=1).chat.completions.create(model="m", messages=MESSAGES)
        assert chat(False)[0] == "Later."


AGENTS = {
    **FRAMEWORKS,
    **{name: lambda *args, name=name: on_pydantic_ai(*args, model=name) for name in PYDANTIC_AI_MODELS[1:]},
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("framework", AGENTS)
def test_a_bug_inside_a_tool_is_reproduced_and_then_fixed(case, model, framework, mode):
    parcels = {}

    def track(order: str) -> str:
        """Find a parcel."""
        return parcels[order]

    failing = {"name": "track", "error": True, "errorType": "KeyError"}
    original = with_turns({**ASKS, "text": ""}, toolCalls=[failing], signals=["tool_error"])
    replayed = case(original, expected={"contains": "an answer that no turn has"})
    with replayed.replay("live", model="recorded") as run, suppress(KeyError):
        AGENTS[framework]([track], mode)
    with pytest.raises(AssertionError, match=r"KeyError|tool_error"):
        run.assert_fixed()
    parcels["b-7"] = "at home"
    with replayed.replay("live", model="recorded") as run:
        AGENTS[framework]([track], mode)
    run.assert_fixed()
    assert model.given == []


@pytest.mark.parametrize("framework", ["pydantic-ai", "openai-agents"])
def test_an_empty_answer_does_not_fail_an_agent_with_an_output_type(case, framework):
    class Answer(pydantic.BaseModel):
        place: str

    def track(order: str) -> str:
        """Find a parcel."""
        return "at home"

    with case(with_turns(ASKS)).replay("live", model="recorded") as run:
        FRAMEWORKS[framework]([track], output_type=Answer)
    run.assert_fixed()


@pytest.mark.parametrize("status", [400, 429, 503])
@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_providers_error_is_replayed_as_it_happened(case, model, framework, status):
    def play(replayed, **options):
        with replayed.replay(**options) as run, suppress(Exception):
            FRAMEWORKS[framework]([])
        return run.record

    model.load([Refusal(status, "no")])
    original = play(case())
    model.load(())
    again = play(case(original), model="recorded")
    assert (again.status, again.error_type) == ("failed", original.error_type) and model.given == []


@pytest.mark.parametrize("real", [[], ["ask_billing"]])
def test_a_sub_agents_turns_are_given_only_if_it_runs(case, model, real):
    async def ask_billing() -> str:
        return (await pydantic_ai.Agent("openai-chat:m", name="billing").run("How much?")).output

    model.load([Reply(calls=(Call("ask_billing", {}),)), Reply("Twelve."), Reply("It cost twelve euros.")])
    with case(completed()).replay("live") as original:
        on_pydantic_ai([ask_billing])
    with case(original.record).replay(real=real, model="recorded") as run:
        assert on_pydantic_ai([ask_billing]) == "It cost twelve euros."
    assert run.record.tool_calls[0].result == "Twelve."
