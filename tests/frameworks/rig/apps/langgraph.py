import importlib
import os

from langchain import agents
from langchain.agents.middleware import HumanInTheLoopMiddleware, ModelRetryMiddleware
from langchain.agents.structured_output import ProviderStrategy
from langchain.tools import tool
from langchain_core.tracers.langchain import wait_for_all_tracers
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, interrupt

from ..casts import API_KEY, MODEL, PIXEL, SESSION_ID, USER_ID, Verdict
from ..mock_model import start_sink

INSTRUMENTORS = {
    "openinference": ("openinference.instrumentation.langchain", "LangChainInstrumentor"),
    "openllmetry": ("opentelemetry.instrumentation.langchain", "LangchainInstrumentor"),
    "otel": ("opentelemetry.instrumentation.genai.langchain", "LangChainInstrumentor"),
}


def instrument(by):
    if by == "langsmith":
        os.environ |= {"LANGSMITH_TRACING": "true", "LANGSMITH_OTEL_ENABLED": "true", "LANGSMITH_OTEL_ONLY": "true"}
        os.environ["LANGSMITH_ENDPOINT"] = start_sink()
    elif by == "mlflow":
        os.environ.setdefault("MLFLOW_TRACKING_URI", start_sink())
        os.environ.setdefault("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", start_sink())
        os.environ["OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"] = "http/protobuf"
        importlib.import_module("mlflow.langchain").autolog()
    else:
        module, name = INSTRUMENTORS[by]
        getattr(importlib.import_module(module), name)().instrument()


def wait_for_spans():
    """LangSmith makes its spans afterwards, on a thread of its own."""
    wait_for_all_tracers()


def run(scene):
    cast = scene.cast
    content = cast.question
    if scene.name == "image":
        content = [{"type": "text", "text": content}, {"type": "image", "base64": PIXEL, "mime_type": "image/png"}]
    request = {"messages": [{"role": role, "content": text} for role, text in [*scene.history, ("user", content)]]}
    if scene.name == "resume":
        request = Command(resume={"decisions": [{"type": "approve"}]})
    config = {"configurable": {"thread_id": SESSION_ID}, "metadata": {"user_id": USER_ID}}
    if scene.name == "limit_error":
        config["recursion_limit"] = 4
    graph = _graph(scene)
    if scene.streams or scene.name == "cancelled":
        return _run_async(graph, request, config, scene)
    return graph.invoke(request, config)["messages"][-1].text


async def _run_async(graph, request, config, scene):
    if not scene.streams:
        return await graph.ainvoke(request, config)
    items = await scene.read(graph.astream(request, config, stream_mode=["messages", "values"]))
    return items[-1][1]["messages"][-1].text


def _graph(scene):
    cast = scene.cast
    model = ChatOpenAI(model=MODEL, base_url=scene.model.base_url, api_key=API_KEY, stream_usage=True)
    tools, options = [tool(cast.tool, return_direct=scene.name == "direct")], {}
    if scene.name in ("graph", "graph_pause"):
        return _hand_built(scene, model.bind_tools(tools), tools)
    if scene.name == "nested":
        helper = agents.create_agent(model, tools, system_prompt=cast.instructions, name=cast.helper)

        @tool
        def ask_agent(task: str) -> str:
            """Ask the helper."""
            return helper.invoke({"messages": [{"role": "user", "content": task}]})["messages"][-1].text

        tools = [ask_agent]
        scene.delegate("ask_agent", {"task": cast.helper_task})
    if scene.name == "structured":
        options["response_format"] = ProviderStrategy(Verdict)
        scene.structure()
    if scene.name == "retry":
        options["middleware"] = [ModelRetryMiddleware(initial_delay=0, jitter=False)]
    if scene.name in ("pause", "resume"):
        options["middleware"] = [HumanInTheLoopMiddleware({cast.tool.__name__: True}, description_prefix="Allow?")]
        options["checkpointer"] = scene.memory.setdefault("saver", InMemorySaver())
    return agents.create_agent(model, tools, system_prompt=cast.instructions, name=cast.agent, **options)


def _hand_built(scene, model, tools):
    """The usual graph of the tutorials, whose model node is called "agent"."""

    def agent(state):
        return {"messages": [model.invoke([("system", scene.cast.instructions), *state["messages"]])]}

    def review(state):
        if scene.name == "graph_pause":
            interrupt({"allow": state["messages"][-1].tool_calls})

    graph = StateGraph(MessagesState).add_node(agent).add_node(review).add_node("tools", ToolNode(tools))
    graph.add_edge(START, "agent").add_edge("review", "tools").add_edge("tools", "agent")
    graph.add_conditional_edges("agent", tools_condition, {"tools": "review", "__end__": "__end__"})
    return graph.compile(InMemorySaver(), name=scene.cast.agent)
