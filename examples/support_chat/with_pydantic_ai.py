"""The support agent on Pydantic AI. It needs `pydantic-ai-slim`."""

import os

os.environ.update(PYDANTIC_AI_NO_VERSION_CHECK="1", PYDANTIC_AI_NO_BANNER="1")

import scripted_model
from pydantic_ai import Agent, ModelHTTPError
from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart, ToolCallPart, UserPromptPart
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import FunctionModel
from release import Release
from shop import Shop


def instrument() -> None:
    Agent.instrument_all()


class SupportAgent:
    def __init__(self, release: Release) -> None:
        self.shop = shop = Shop(release)
        model = _model(scripted_model.MAIN_MODEL)
        if "no_fallback" not in release.bugs:
            model = FallbackModel(model, _model(scripted_model.FALLBACK_MODEL))
        billing = Agent(model, name="billing", instructions="You are the billing agent.", tools=[shop.find_invoice])

        async def ask_billing(question: str) -> str:
            """Ask the billing agent."""
            return (await billing.run(question)).output

        self._agent = Agent(
            model,
            name="support",
            instructions=release.instructions,
            model_settings={"max_tokens": release.max_tokens},
            tools=[shop.find_order, shop.track_shipment, shop.refund, shop.cancel_order, shop.search_help, ask_billing],
        )

    def __call__(self, message: str, history: list[dict]) -> str:
        """Answer a message. `history` holds the earlier ones, as `{"role": ..., "content": ...}`."""
        return self._agent.run_sync(message, message_history=[_message(**each) for each in history]).output


def _message(role: str, content: str) -> ModelRequest | ModelResponse:
    if role == "user":
        return ModelRequest([UserPromptPart(content)])
    return ModelResponse([TextPart(content)])


def _model(name: str) -> FunctionModel:
    async def respond(messages, info):
        said, results = [], []
        for part in (part for message in messages for part in message.parts):
            if part.part_kind == "user-prompt":
                said.append(part.content)
                results.clear()
            elif part.part_kind == "tool-return":
                results.append(str(part.content))
        max_tokens = (info.model_settings or {}).get("max_tokens", 500)
        try:
            reply = scripted_model.reply(name, info.instructions, said, results, max_tokens)
        except scripted_model.ProviderError as error:
            raise ModelHTTPError(error.status, name, str(error)) from None
        part = ToolCallPart(reply.tool, reply.arguments) if reply.tool else TextPart(reply.text)
        return ModelResponse([part], finish_reason=reply.finish_reason)

    return FunctionModel(respond, model_name=name)
