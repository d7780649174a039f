"""OpenTelemetry's GenAI semantic conventions."""

from collections.abc import Iterable

from agent_capture.conventions.reader import Reader
from agent_capture.model.step import Step


class GenAIReader(Reader):
    key_prefixes = ("gen_ai.",)
    safe_keys = frozenset({"gen_ai.operation.name", "gen_ai.agent.name", "gen_ai.tool.name", "gen_ai.request.model"})
    numeric_prefixes = ("gen_ai.usage.",)

    def is_run(self, step: Step, below: Iterable[Step]) -> bool | None:
        operation = step.attributes.get("gen_ai.operation.name") or step.span.name.partition(" ")[0]
        return operation in ("invoke_agent", "invoke_workflow")
