"""What the stacks' sources can send, and no recording shows."""

import json

import pytest

from tests.readers.spans import Capture

SECRET = "A1-SECRET"


@pytest.mark.parametrize(
    ("scope", "attributes"),
    [
        ("langsmith", {"langsmith.span.kind": "tool", "gen_ai.response.id": SECRET}),
        ("langsmith", {"langsmith.span.kind": "chain", "gen_ai.request.model": SECRET}),
        ("langsmith", {"langsmith.span.kind": "llm", "langsmith.metadata.question": SECRET}),
        ("openlit.instrumentation.openai", {"gen_ai.operation.name": "chat", "gen_ai.tool.name": SECRET}),
        ("fastmcp", {"mcp.method.name": "resources/read", "fastmcp.component.key": f"resource:orders://{SECRET}"}),
        ("livekit-agents", {"lk.shutdown.reason": SECRET, "lk.rpc.caller_identity": "5550101"}),
        ("livekit-agents", {"lk.response.text": "5550101", "lk.pii.sip.phoneNumber": 5550101}),
        ("haystack", {"haystack.agent.step.tool.output": 5550101}),
        ("app", {"ai.model.provider": "openai", "ai.value": SECRET, "ai.settings.context.phone": 5550101}),
    ],
)
def test_content_beside_safe_keys_is_removed(scope, attributes):
    capture = Capture(scope)
    with capture.start("work", attributes):
        pass

    exported = str(dict(capture.span("work").attributes))
    assert SECRET not in exported and "5550101" not in exported


def test_an_applications_package_named_ai_is_not_vercels():
    capture = Capture("ai.billing")
    with capture.start("charge", {"shop.plan": "gold"}):
        pass

    assert capture.span("charge").attributes == {"shop.plan": "gold"}


def test_a_traceable_function_is_a_run_with_its_models_cost():
    capture = Capture("langsmith")
    function = {"gen_ai.prompt": '{"question": "Open today?"}', "gen_ai.completion": '{"output": "Until six."}'}
    model = {"langsmith.span.kind": "llm", "langsmith.metadata.usage_metadata": '{"total_cost": 0.25}'}
    with capture.start("answer", {"langsmith.span.kind": "chain", **function}), capture.start("ChatOpenAI", model):
        pass

    event = capture.event()
    assert (event.agent_name, event.input_text, event.output_text) == ("answer", "Open today?", "Until six.")
    assert event.metadata["cost"] == 0.25


def test_a_voice_turn_in_which_no_model_is_asked_is_no_run():
    capture = Capture("pipecat.turn")
    with capture.start("conversation"):
        with capture.start("turn"), capture.start("tts", {"text": "Welcome."}, "pipecat"):
            pass
        with capture.start("turn"), capture.start("llm", {"output": "[laughs] Until six."}, "pipecat"):
            pass

    assert capture.event().output_text == "[laughs] Until six."


@pytest.mark.parametrize(
    ("prediction", "answer"),
    [
        ({"reasoning": "It sounds glad.", "sentiment": "positive"}, "positive"),
        ({"reasoning": "It sounds glad.", "sentiment": "positive", "score": 4}, '{"sentiment":"positive","score":4}'),
    ],
)
def test_a_dspy_modules_answer_is_its_output_fields(prediction, answer):
    capture = Capture("openinference.instrumentation.dspy")
    content = {"input.value": '{"kwargs": {"review": "I like it"}}', "output.value": json.dumps(prediction)}
    with capture.start("ChainOfThought.forward", {"openinference.span.kind": "CHAIN", **content}):
        pass

    event = capture.event()
    assert (event.agent_name, event.input_text, event.output_text) == ("ChainOfThought", "I like it", answer)


@pytest.mark.parametrize(
    ("finish_reason", "status"), [("tool-calls", "interrupted"), ("stop", "completed"), ("error", "failed")]
)
def test_a_vercel_run_with_a_tool_request_and_no_tool_span(finish_reason, status):
    """The request waits for approval, or the provider has run it, or the stream broke off."""
    capture = Capture("ai")
    reply = {"ai.response.finishReason": finish_reason, "ai.response.toolCalls": '[{"toolName": "web_search"}]'}
    with capture.start("ai.streamText", {"ai.operationId": "ai.streamText", "ai.prompt": '{"prompt": "Open today?"}'}):
        with capture.start("ai.streamText.doStream", {"ai.operationId": "ai.streamText.doStream", **reply}):
            pass

    assert (capture.event().status, capture.event().input_text) == (status, "Open today?")


def test_a_suspended_mastra_workflow_is_interrupted():
    capture = Capture("@mastra/otel-exporter")
    workflow = {"mastra.span.type": "workflow_run", "mastra.workflow_run.status": "suspended"}
    with capture.start("invoke_workflow refund", {"gen_ai.operation.name": "invoke_workflow", **workflow}):
        pass

    assert (capture.event().agent_name, capture.event().status) == ("refund", "interrupted")


def test_a_langgraph_js_interrupt_is_known_by_its_stack():
    capture = Capture("@arizeai/openinference-instrumentation-langchain")
    chain = {"openinference.span.kind": "CHAIN"}
    pause = Exception('[{"value": "Allow?"}]\n\nGraphInterrupt: [{"value": "Allow?"}]\n    at interrupt (a.js:1:1)')
    with capture.start("support", chain):
        with capture.start("review", chain | {"metadata": '{"langgraph_node":"review"}'}, error=pause):
            pass

    assert capture.event().status == "interrupted"


def test_spring_ai_escapes_nothing_in_its_logs():
    capture = Capture("org.springframework.boot")
    question, answer = 'Is "A", "B" right?\nSay \\no', 'Yes: ["A", "B"]'
    with capture.start("spring_ai chat_client", {"spring.ai.kind": "chat_client"}):
        logger = capture.logger("org.springframework.ai.chat.client.observation.Handler")
        logger.emit(body=f'Chat Client Prompt Content:\n["user":"{question}", "system":"Be brief."]')
        logger.emit(body=f'Chat Client Completion:\n["{answer}"]')

    assert (capture.event().input_text, capture.event().output_text) == (question, answer)


def test_the_anthropic_tool_runner_is_a_run():
    capture = Capture("com.anthropic.sdk.python")
    result = {"anthropic.tool_result.content": '[{"type": "text", "text": "Sunny"}]'}
    with capture.start("anthropic.messages.tool_runner", {"gen_ai.operation.name": "invoke_agent"}):
        with capture.tool("weather", {"city": "Oslo"}) as span:
            span.set_attributes(result)
        with capture.chat("Weather?", "It is", {"anthropic.message.stop_reason": "max_tokens"}):
            pass

    event = capture.event()
    assert [(call.name, call.result) for call in event.tool_calls] == [("weather", "Sunny")]
    assert event.signals == ("cut_answer",)


def test_any_agent_is_read_without_a_scope():
    capture = Capture("")
    model = {"gen_ai.operation.name": "call_llm", "gen_ai.input.messages": '[{"role": "user", "content": "Weather?"}]'}
    with capture.agent():
        with capture.start("call_llm m-1", model | {"gen_ai.output": '[{"tool.name": "weather", "tool.args": "{}"}]'}):
            pass
        with capture.tool("weather") as span:
            span.set_attributes({"gen_ai.tool.args": '{"city": "Oslo"}', "gen_ai.output": "Sunny"})
        with capture.start("call_llm m-1", model | {"gen_ai.output": '{"sky": "clear"}'}):
            pass

    event = capture.event()
    assert (event.input_text, event.output_text) == ("Weather?", '{"sky": "clear"}')
    assert [(call.arguments, call.result) for call in event.tool_calls] == [({"city": "Oslo"}, "Sunny")]
