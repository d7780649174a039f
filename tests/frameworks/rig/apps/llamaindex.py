import asyncio
import json

from llama_index.core import PromptTemplate
from llama_index.core.agent.workflow import ReActAgent
from llama_index.core.llms import ChatMessage
from llama_index.llms.openai import OpenAI
from openinference.instrumentation import using_attributes
from openinference.instrumentation.llama_index import LlamaIndexInstrumentor

from ..casts import API_KEY, MODEL, SESSION_ID, USER_ID
from ..mock_model import Reply


def instrument():
    LlamaIndexInstrumentor().instrument()


async def run(scene):
    cast = scene.cast
    scene.script(*(each for reply in scene.model.script for each in _as_react(reply)))
    llm = OpenAI(model=MODEL, api_base=scene.model.base_url, api_key=API_KEY)
    agent = ReActAgent(name=cast.agent, tools=[cast.tool], llm=llm, streaming=scene.streams)
    agent.update_prompts({"react_header": PromptTemplate(cast.instructions + " {tool_names}")})
    history = [ChatMessage(role=role, content=text) for role, text in scene.history]
    with using_attributes(session_id=SESSION_ID, user_id=USER_ID):
        handler = agent.run(user_msg=cast.question, chat_history=history or None)
        try:
            await scene.read(handler.stream_events())
            return await handler
        finally:
            await asyncio.sleep(0.2)  # Some spans end just after the run.


def _as_react(reply):
    if not isinstance(reply, Reply):
        return [reply]
    return [
        Reply(f"Thought: look.\nAction: {call.name}\nAction Input: {json.dumps(call.arguments)}", written_calls=(call,))
        for call in reply.calls
    ] or [Reply(f"Thought: done.\nAnswer: {reply.text}")]
