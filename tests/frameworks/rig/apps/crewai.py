from crewai import LLM, Agent, Crew, Task
from crewai.events import crewai_event_bus
from crewai.flow import Flow, start
from crewai.tools import tool
from openinference.instrumentation import using_attributes
from openinference.instrumentation.crewai import CrewAIInstrumentor
from openinference.instrumentation.openai import OpenAIInstrumentor
from opentelemetry.instrumentation.crewai import CrewAIInstrumentor as OpenLLMetryInstrumentor

from ..casts import API_KEY, MODEL, SESSION_ID, USER_ID
from ..mock_model import Reply


def instrument(listener, openllmetry=False):
    if openllmetry:
        OpenLLMetryInstrumentor().instrument()
        return
    CrewAIInstrumentor().instrument(use_event_listener=listener)
    if not listener:
        OpenAIInstrumentor().instrument()


def run(scene):
    cast = scene.cast
    llm = LLM(model=f"openai/{MODEL}", base_url=scene.model.base_url, api_key=API_KEY)
    shared = {
        "goal": "Help.",
        "backstory": cast.instructions,
        "llm": llm,
        "tools": [tool(cast.tool.__name__)(cast.tool)],
    }
    # CrewAI's project template has such a role, and YAML ends it with a newline.
    agents = [Agent(role="{topic} Researcher\n" if scene.name == "filled_role" else cast.agent, **shared)]
    tasks = [Task(description="{question}", expected_output="An answer.", agent=agents[0])]
    if scene.name in ("sequence", "sequence_error"):
        last = scene.refusal if scene.name == "sequence_error" else scene.answer
        scene.script(Reply(cast.helper_answer), scene.lookup, last)
        agents.append(Agent(role=cast.helper, max_retry_limit=0, **shared))
        tasks.append(Task(description=cast.helper_task, expected_output="An answer.", agent=agents[1]))
    with using_attributes(session_id=SESSION_ID, user_id=USER_ID):
        try:
            if scene.name == "alone":
                return agents[0].kickoff(cast.question).raw
            crew = Crew(name="example_crew", agents=agents, tasks=tasks, tracing=False)
            if scene.name == "flow":
                return _flow(crew).kickoff({"question": cast.question})
            if scene.name == "filled_role":
                return _kick_off_thrice(scene, crew)
            return crew.kickoff(inputs={"question": cast.question}).raw
        finally:
            crewai_event_bus.flush()


def _kick_off_thrice(scene, crew):
    """The second kickoff fills a filled role anew, and a copy of the crew keeps the last."""
    for topic, ready in [("CANARYINPUT", lambda: crew), ("ann.CANARYINPUT@example.com", lambda: crew), ("", crew.copy)]:
        scene.script(scene.lookup, scene.answer)
        answer = ready().kickoff(inputs={"question": scene.cast.question, "topic": topic}).raw
    return answer


def _flow(crew):
    class Desk(Flow):
        @start()
        def answer(self):
            return crew.kickoff(inputs={"question": self.state["question"]}).raw

    return Desk(tracing=False)
