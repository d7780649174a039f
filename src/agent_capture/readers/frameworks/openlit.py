"""OpenLIT's instrumentations of model clients, vector stores and LangGraph."""

from typing import Any

from agent_capture.core.step import Step
from agent_capture.readers.base import Kind, words
from agent_capture.readers.frameworks.langchain import LangChainMixin
from agent_capture.readers.payloads import Decoder, member
from agent_capture.readers.quirks import Quirks
from agent_capture.readers.reprs import from_repr
from agent_capture.readers.vocabularies.genai import GenAIReader


def _unsafe_keys(step: Step) -> tuple[str, ...]:
    """On a model's span the tool's name is the one that the model wrote, of a tool that may not exist."""
    return ("gen_ai.tool.name",) if GenAIReader().kind(step) == "model" else ()


class OpenLITReader(GenAIReader):
    """The GenAI conventions, and many keys of its own. A vector store's query and summary hold documents."""

    scopes: tuple[str, ...] = ("openlit",)
    safe_keys = frozenset(
        words(
            """
            application_name environment sdk.version execution.mode execution.status graph.status graph.nodes
            graph.executed_nodes framework.error.class framework.error.type team.name
            """,
            "gen_ai.",
        )
        + words("db.sdk.version db.operation.status db.search.similarity_metric openlit.agent.version_hash")
        + words("name phase action verdict validator", "guard.")
    )
    numeric_prefixes = words(
        """
        gen_ai.token. gen_ai.graph. gen_ai.eval. gen_ai.streaming. gen_ai.performance. gen_ai.moderation.
        gen_ai.retrieval.document_count gen_ai.tool.execution. gen_ai.team.execution. gen_ai.framework.documents.
        gen_ai.framework.nodes. gen_ai.vectordb.operation. gen_ai.memory.operation. db.client. db.operation.cost
        db.vector.count db.vector.query.top_k db.response.returned_rows db.n_results db.ids_count db.documents_count
        db.payload_count guard.score guard.latency_ms guard.denied mcp.client.operation.duration
        """
    )
    content_prefixes = words("workflow.input workflow.output response.audio.text request.speech.prompt", "gen_ai.")
    content_switch = "openlit.init(capture_message_content=True)"
    quirks = Quirks(unsafe_keys=_unsafe_keys)


class OpenLITLangChainReader(LangChainMixin, OpenLITReader):
    """Two instrumentations trace one graph. LangGraph's has the run, and LangChain's the agents and calls in it."""

    scopes = words("langchain langgraph", "openlit.instrumentation.")
    input_keys = ("gen_ai.input.messages", "gen_ai.workflow.input")

    def kind(self, step: Step) -> Kind | None:
        kind = super().kind(step)
        is_node = kind == "agent" and step.scope.endswith("langgraph")
        return "other" if is_node else kind

    def output(self, step: Step, decode: Decoder) -> Any:
        # A graph's output is all that the model has said in the conversation, which need not end with the answer.
        return None if self.kind(step) == "workflow" else super().output(step, decode)

    def result(self, step: Step, decode: Decoder) -> Any:
        result = super().result(step, decode)
        if not (isinstance(result, str) and result.startswith("content=")):
            return result
        message = from_repr(result)
        return {**message, "type": "tool"} if member(message, "tool_call_id") else result
