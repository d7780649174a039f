"""Spring AI, for Java, through Micrometer."""

import re
from typing import Any

from agent_capture.core.step import Step
from agent_capture.readers.base import Kind, words
from agent_capture.readers.payloads import Decoder
from agent_capture.readers.quirks import Marks, Quirks
from agent_capture.readers.vocabularies.genai import GenAIReader

_KINDS: dict[str, Kind] = {"chat_client": "agent", "tool_call": "tool", "vector_store": "retriever"}
# The texts in a log body look like JSON, but nothing in them is escaped.
_SEPARATOR = '", "'
_ROLE = re.compile(r'(?:^|", ")(system|user|assistant|tool)":"')


class SpringAIReader(GenAIReader):
    """Each call of a `ChatClient` is a run. Prompts and answers are only in the bodies of log records."""

    loggers = ("org.springframework.ai",)
    key_prefixes = ("spring.ai.",)
    safe_keys = frozenset(
        words(
            """
            kind advisor.name advisor.order chat.client.advisors chat.client.conversation.id chat.client.stream
            chat.client.tool.names model.request.tool.names tool.definition.name tool.call.id tool.type
            """,
            "spring.ai.",
        )
    )
    numeric_prefixes = words("dimension_count query.top_k query.similarity_threshold", "db.vector.")

    tool_name_keys = ("spring.ai.tool.definition.name",)
    call_id_keys = ("spring.ai.tool.call.id",)
    argument_keys = ("spring.ai.tool.call.arguments",)
    result_keys = ("spring.ai.tool.call.result",)
    session_keys = ("spring.ai.chat.client.conversation.id",)
    content_switch = "spring.ai.chat.client.observations.log-prompt and log-completion, with logs exported"
    # All of an application's spans have Spring Boot's scope, those of HTTP too.
    quirks = Quirks(
        marks=Marks(keys=("spring.ai.kind",), shared_scopes=("org.springframework.boot",)), traces_tools=True
    )

    def kind(self, step: Step) -> Kind | None:
        if "spring.ai.kind" in step.attributes:
            return _KINDS.get(str(step.attributes["spring.ai.kind"]), "other")
        return super().kind(step)

    def own_name(self, step: Step) -> str:
        return "chat_client" if self.kind(step) == "agent" else super().own_name(step)

    def input(self, step: Step, decode: Decoder) -> Any:
        # The client logs the last text of each role, and the model all texts without their roles.
        by_role = _logged(step, "Chat Client Prompt Content:", decode)
        if by_role:
            _, *pieces = _ROLE.split(by_role)
            return dict(zip(pieces[::2], pieces[1::2], strict=True)).get("user")
        texts = _logged(step, "Chat Model Prompt Content:", decode)
        if texts:
            return _with_roles(texts.split(_SEPARATOR))
        return super().input(step, decode)

    def output(self, step: Step, decode: Decoder) -> Any:
        answer = _logged(step, "Chat Client Completion:", decode) or _logged(step, "Chat Model Completion:", decode)
        return answer or super().output(step, decode)


def _logged(step: Step, heading: str, decode: Decoder) -> str:
    """Return what is between the outermost quotes of the span's log record that has this heading."""
    for log in step.logs:
        if isinstance(log.body, str) and log.body.startswith(heading):
            quoted = log.body.partition('["')[2].removesuffix('"]')
            return str(decode.text(quoted) or "")
    return ""


def _with_roles(texts: list[str]) -> list[dict[str, str]]:
    """Return messages, counting back from the user's last. Tool requests and results are empty texts."""
    spoken = [text for text in texts if text]
    roles = ["user" if (len(spoken) - place) % 2 else "assistant" for place in range(len(spoken))]
    if roles and roles[0] == "assistant":
        roles[0] = "system"
    return [{"role": role, "content": text} for role, text in zip(roles, spoken, strict=True)]
