from haystack import Document, Pipeline, tracing
from haystack.components.agents import Agent
from haystack.components.builders import ChatPromptBuilder
from haystack.components.generators.chat import OpenAIChatGenerator
from haystack.components.retrievers.in_memory import InMemoryBM25Retriever
from haystack.components.writers import DocumentWriter
from haystack.dataclasses import ChatMessage
from haystack.document_stores.in_memory import InMemoryDocumentStore
from haystack.tools import create_tool_from_function
from haystack.utils import Secret
from haystack_integrations.tracing.opentelemetry import OpenTelemetryTracer
from opentelemetry import trace

from ..casts import API_KEY, MODEL


def instrument():
    # The application names the tracer, so the scope does not say that it is Haystack's.
    tracing.enable_tracing(OpenTelemetryTracer(trace.get_tracer("example.shop")))


def run(scene):
    cast = scene.cast
    scene.expect(agent_name=...)
    if scene.name == "rag":
        return _answer_from_documents(scene)
    tool = cast.tool
    if scene.name == "nested":

        def ask_agent(task: str) -> str:
            """Ask the helper."""
            return _agent(scene, cast.tool).run([ChatMessage.from_user(task)])["last_message"].text

        tool = ask_agent
        scene.delegate("ask_agent", {"task": cast.helper_task})
    agent = _agent(scene, tool)
    make = {"user": ChatMessage.from_user, "assistant": ChatMessage.from_assistant}
    messages = [make[role](text) for role, text in [*scene.history, ("user", cast.question)]]
    if scene.name == "pipeline":
        scene.expect(agent_name=cast.agent)
        return (
            _pipeline(**{cast.agent: agent}).run({cast.agent: {"messages": messages}})[cast.agent]["last_message"].text
        )
    if scene.streams or scene.name == "cancelled":
        return _run_async(agent, messages, scene)
    return agent.run(messages)["last_message"].text


async def _run_async(agent, messages, scene):
    async def ignore(chunk):
        pass

    return (await agent.run_async(messages, streaming_callback=ignore if scene.streams else None))["last_message"].text


def _model(scene):
    return OpenAIChatGenerator(Secret.from_token(API_KEY), MODEL, api_base_url=scene.model.base_url)


def _agent(scene, tool):
    tools = [create_tool_from_function(tool)]
    return Agent(chat_generator=_model(scene), tools=tools, system_prompt=scene.cast.instructions)


def _pipeline(**components):
    pipeline = Pipeline()
    for name, component in components.items():
        pipeline.add_component(name, component)
    return pipeline


def _answer_from_documents(scene):
    """Two pipelines, of which the one that indexes is no run."""
    question, store = scene.cast.question, InMemoryDocumentStore()
    _pipeline(writer=DocumentWriter(store)).run({"documents": [Document(content="Köln: Gleis 8 CANARYRESULT")]})
    template = [ChatMessage.from_user("{{ documents[0].content }}\n{{ question }}")]
    prompt = ChatPromptBuilder(template, required_variables="*")
    pipeline = _pipeline(retriever=InMemoryBM25Retriever(store), prompt=prompt, model=_model(scene))
    pipeline.connect("retriever", "prompt.documents").connect("prompt", "model")
    scene.script(scene.answer)
    return pipeline.run({"retriever": {"query": question}, "prompt": {"question": question}})["model"]["replies"][
        0
    ].text
