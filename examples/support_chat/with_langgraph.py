"""The support agent on LangGraph. It needs `langchain` and `openinference-instrumentation-langchain`."""

import scripted_model
from langchain.agents import create_agent
from langchain.agents.middleware import ModelFallbackMiddleware
from langchain_core.documents import Document
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import create_retriever_tool
from openinference.instrumentation.langchain import LangChainInstrumentor
from release import Release
from shop import Shop


def instrument() -> None:
    LangChainInstrumentor().instrument()


class SupportAgent:
    def __init__(self, release: Release) -> None:
        self.shop = shop = Shop(release)
        model = _Model(model_name=scripted_model.MAIN_MODEL, max_tokens=release.max_tokens)
        middleware = []
        if "no_fallback" not in release.bugs:
            middleware.append(ModelFallbackMiddleware(_Model(model_name=scripted_model.FALLBACK_MODEL)))
        billing = create_agent(
            model,
            [shop.find_invoice],
            system_prompt="You are the billing agent.",
            middleware=middleware,
            name="billing",
        )

        def ask_billing(question: str) -> str:
            """Ask the billing agent."""
            return billing.invoke({"messages": [("user", question)]})["messages"][-1].content

        search_help = create_retriever_tool(_HelpCentre(shop=shop), "search_help", "Search the help centre.")
        self._agent = create_agent(
            model,
            [shop.find_order, shop.track_shipment, shop.refund, shop.cancel_order, search_help, ask_billing],
            system_prompt=release.instructions,
            middleware=middleware,
            name="support",
        )

    def __call__(self, message: str, history: list[dict]) -> str:
        """Answer a message. `history` holds the earlier ones, as `{"role": ..., "content": ...}`."""
        return self._agent.invoke({"messages": [*history, ("user", message)]})["messages"][-1].content


class _HelpCentre(BaseRetriever):
    shop: Shop

    def _get_relevant_documents(self, query, *, run_manager):
        return [Document(text) for text in self.shop.search_help(query)]


class _Model(BaseChatModel):
    model_name: str
    max_tokens: int = 500

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        said, results = [], []
        for message in messages:
            if message.type == "human":
                said.append(message.content)
                results.clear()
            elif message.type == "tool":
                results.append(str(message.content))
        reply = scripted_model.reply(self.model_name, messages[0].content, said, results, self.max_tokens)
        calls = [{"name": reply.tool, "args": reply.arguments, "id": f"call_{len(messages)}"}] if reply.tool else []
        details = {"finish_reason": reply.finish_reason, "model_name": self.model_name}
        message = AIMessage(reply.text, tool_calls=calls, response_metadata=details)
        return ChatResult(generations=[ChatGeneration(message=message, generation_info=details)])
