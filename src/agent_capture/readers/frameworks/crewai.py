"""CrewAI under OpenInference, with wrappers or with the event listener, and under OpenLLMetry."""

from __future__ import annotations

import re
from collections import OrderedDict
from collections.abc import Iterable
from typing import Any

from agent_capture.core.names import as_given_name
from agent_capture.core.step import Step
from agent_capture.readers.base import UUID, Ending, Kind, Reader, first_text, is_outermost, text_at, words
from agent_capture.readers.payloads import Decoder, member
from agent_capture.readers.quirks import Quirks
from agent_capture.readers.vocabularies.openinference import OpenInferenceReader
from agent_capture.readers.vocabularies.openllmetry import OpenLLMetryReader

# Where the task starts and ends in CrewAI's prompt.
_TASK_START, _TASK_END = "Current Task: ", "\n\nThis is the expected criteria"

_GENERATED_ID = rf"(?<=^Crew|^Flow)_{UUID}$"

# Several agents for each of the runs that may be open or queued.
_MAX_ROLES = 65_536
# By the hash of the filled role, which may be as long as any input.
_role_templates: OrderedDict[int, str] = OrderedDict()


def note_role(filled: str, template: str) -> None:
    """Remember which template a role was filled from.

    CrewAI fills a kickoff's inputs into roles such as `{topic} Researcher`, and spans are named after those. No span
    says what the role was before, so a patch calls this.
    """
    # A copy of an agent that has run before starts out with a filled role.
    template = _as_written(template).strip()
    role = filled.strip()
    if role != template:
        _role_templates[hash(role)] = template
        _role_templates.move_to_end(hash(role))
        if len(_role_templates) > _MAX_ROLES:
            _role_templates.popitem(last=False)


def _as_written(role: str) -> str:
    """Return the role as the developer wrote it."""
    return _role_templates.get(hash(role.strip()), role)


def _task_in(prompt: str) -> str:
    """Return the task in CrewAI's prompt. Any other prompt is returned as it is."""
    text = prompt.lstrip()
    if not text.startswith(_TASK_START):
        return prompt
    return text.removeprefix(_TASK_START).partition(_TASK_END)[0]


def _is_failed_flow_method(step: Step) -> bool:
    """Return whether a flow's method has failed under the event listener.

    The listener records no exceptions, and never ends the span of a flow that fails.
    """
    return "flow.node.name" in step.attributes and not step.span.status.is_ok and not step.span.events


class _CrewAI(Reader):
    """What holds of CrewAI under any instrumentation."""

    loggers = words("crewai crewai_tools")
    exceptions = {"HumanFeedbackPending": "interrupted"}

    def is_run(self, step: Step, below: Iterable[Step]) -> bool | None:
        # With `stream=True`, a kickoff returns at once and kicks off again on a thread.
        is_kickoff = self.kind(step) == "workflow" or step.span.name == "crewai.workflow"
        if not is_kickoff or any(True for _ in below):
            return super().is_run(step, below)
        if step.span.end_time is None:
            return None
        result = first_text(step.attributes, ("output.value", "crewai.crew.result"))
        return not result.startswith("<crewai.types.streaming.")

    def _is_planner(self, step: Step) -> bool:
        """Return whether the span is of CrewAI's own agent, which goes first with `planning=True`."""
        if is_outermost(step):
            return False
        # Under the wrappers its span names no role.
        return step.span.name == "Task._execute_core" or self.agent_name(step) == "Task Execution Planner"

    def agent_name(self, step: Step) -> str:
        return _as_written(super().agent_name(step)).strip()

    def safe_value(self, text: str) -> str:
        return _as_written(text)


class CrewAIReader(_CrewAI, OpenInferenceReader):
    """Reads CrewAI under OpenInference. An agent span is one task, and its name quotes that."""

    scopes = ("openinference.instrumentation.crewai",)
    safe_keys = frozenset(
        words("crew_id crew_key task_id task_key agent_id agent_key flow_id flow.node.name flow.node.type")
    )
    numeric_prefixes = words("run_attempts current_usage_count max_usage_count result_as_answer", "tool.")
    content_prefixes = words(
        """
        crew_inputs crew_agents crew_tasks flow_inputs task_name task_description task_expected_output
        formatted_description formatted_expected_output agent.goal agent.backstory tool.task_name
        """
    )

    agent_name_keys = ("graph.node.id", "tool.agent_role")
    traces_unknown_tools = True
    quirks = Quirks(traces_tools=True, is_fatal=_is_failed_flow_method, plain_question=_task_in)

    def kind(self, step: Step) -> Kind | None:
        kind = super().kind(step)
        if kind == "agent" and self._is_planner(step):
            return "aside"
        if kind == "other" and ".kickoff" in step.span.name:
            return "workflow"
        return kind

    def is_unknown_tool(self, step: Step, failed: bool = False) -> bool:
        return step.attributes.get("output.value") == "Tool not found" and self.kind(step) == "tool"

    def ending(self, step: Step) -> Ending | None:
        return "failed" if self.is_unknown_tool(step) else None

    def safe_name(self, step: Step) -> str | None:
        if super().kind(step) != "agent":
            return None
        # `<role>.<the task's first words>.<method>`
        name = step.span.name
        role = self.agent_name(step)
        if not role:
            # As the span starts, nothing says where in its name a filled role ends.
            role = "agent" if _role_templates else name.partition(".")[0]
        return f"{role}.{name.rpartition('.')[2]}"

    def workflow_name(self, step: Step) -> str:
        crew_or_flow = step.span.name.partition(".")[0]
        return as_given_name(re.sub(_GENERATED_ID, "", crew_or_flow))

    def input(self, step: Step, decode: Decoder) -> Any:
        kind = self.kind(step)
        if kind == "workflow":
            return None  # The values for the tasks' templates.
        if kind != "agent" or step.span.name.endswith(".kickoff"):
            return super().input(step, decode)
        task = first_text(step.attributes, ("task_description", "formatted_description"))
        return decode.text(task) or member(super().output(step, decode), "description")

    def output(self, step: Step, decode: Decoder) -> Any:
        value = super().output(step, decode)
        return value["raw"] if isinstance(member(value, "raw"), str) else value


class CrewAIOpenLLMetryReader(_CrewAI, OpenLLMetryReader):
    """Reads CrewAI under OpenLLMetry. A task and its agent have a span each, with their fields under `crewai.`."""

    scopes = ("opentelemetry.instrumentation.crewai",)
    safe_keys = frozenset(words("crew.id crew.name crew.process task.id task.agent agent.id agent.role", "crewai."))
    content_prefixes = ("crewai.",)

    agent_name_keys = ("gen_ai.agent.name", "crewai.task.agent")
    quirks = Quirks(plain_question=_task_in)

    def kind(self, step: Step) -> Kind | None:
        return "aside" if self._is_planner(step) else super().kind(step)

    def safe_name(self, step: Step) -> str | None:
        # `<the task's whole description>.task`, or `<role>.agent`
        subject, _, kind = step.span.name.rpartition(".")
        if kind == "agent":
            return f"{_as_written(subject).strip()}.agent"
        return "crewai.task" if kind == "task" else None

    def workflow_name(self, step: Step) -> str:
        return text_at(step, "crewai.crew.name") or "crew"

    def input(self, step: Step, decode: Decoder) -> Any:
        return decode.text(step.attributes.get("crewai.task.description")) or super().input(step, decode)
