"""What a run's spans say about it besides content: names, ids, transport and usage."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from agent_capture.assembly.call_tree import Act, Outline
from agent_capture.core.step import Run, Step
from agent_capture.readers import registry
from agent_capture.readers.base import first_text, words

# RPC and messaging spans may have HTTP attributes too.
_TRANSPORT_KEYS = {
    "rpc": ("rpc.system", "rpc.system.name", "rpc.method"),
    "messaging": ("messaging.system", "messaging.destination.name", "messaging.operation.type"),
    "http": ("http.request.method", "http.method", "http.route", "url.scheme", "http.scheme"),
}
_CONTENT_KEYS = frozenset(
    words("input output prompt completion message messages error error.message exception.message exception.stacktrace")
)


class Usage(Struct, gc=False):
    duration_ms: float
    model_turns: int
    input_tokens: int | None
    """None where no span reported any."""
    output_tokens: int | None


def agent_name(outline: Outline) -> str:
    """The first real agent's. A workflow's own name is the last resort."""
    for agent in outline.agents:
        # Only an agent says who it is: a workflow may carry the name of the agent that started it.
        if (agent.kind == "agent" or agent is outline.root) and (name := agent.reader.agent_name(agent.step)):
            return name
    for step, act in outline.acts.items():
        if act.branch is None and (name := registry.reader_for(step).agent_name(step)):
            return name
    return outline.root.reader.workflow_name(outline.root.step) or "agent"


def find_id(run: Run, outline: Outline, keys: tuple[str, ...]) -> str:
    for place in _id_places(run, outline):
        for key in keys:
            value = place.get(key)
            if isinstance(value, (str, int)) and value != "":
                return str(value)
    return ""


def _id_places(run: Run, outline: Outline) -> Iterator[Mapping[str, Any]]:
    """A sub-agent comes last, as it may have a session of its own."""
    for on_main_line in (True, False):
        for step, act in outline.acts.items():
            if (act.branch is None) is on_main_line:
                yield step.attributes
                yield from (log.attributes for log in step.logs)
                if step is act.step and act.kind != "model":
                    yield act.reader.labels(step)
        if on_main_line:
            yield run.baggage
            yield from (step.attributes for step in _enclosing(run.root))


def transport(run: Run) -> str | None:
    for step in (run.root, *_enclosing(run.root)):
        for name, keys in _TRANSPORT_KEYS.items():
            if any(key in step.attributes for key in keys):
                return name
    return None


def usage(run: Run, outline: Outline) -> Usage:
    # An agent's own count may leave out its sub-agents or include its earlier runs, so the turns' come first.
    used, made = _sum_tokens(outline.turns)
    if used is None and made is None:
        used, made = _sum_tokens([outline.root])
    if used is None and made is None:
        used, made = _sum_tokens([agent for agent in outline.agents if agent.outer is outline.root])
    start, end = run.root.span.start_time, run.end_time
    return Usage((end - start) / 1e6 if start and start < end else 0.0, len(outline.turns), used, made)


def metadata(outline: Outline, spent: Usage, error_message: str) -> dict[str, Any]:
    first_agent = next((agent for agent in outline.agents if agent.kind == "agent"), outline.root)
    attributes = {**first_agent.step.attributes, **outline.root.step.attributes}
    facts = {key: value for key, value in attributes.items() if not _may_be_content(key, value)}
    models, costs = [], []
    for turn in outline.turns:
        models += [name for reader, step in turn.views if (name := first_text(step.attributes, reader.model_keys))][:1]
        costs += [cost for reader, step in turn.views if isinstance(cost := reader.cost(step), (int, float))][-1:]
    # Zeros rather than None, so that a rule's comparison cannot raise.
    facts |= {key: value or 0 for key, value in asdict(spent).items()}
    facts |= {"models": tuple(dict.fromkeys(models)), "error_message": error_message}
    return facts | {"cost": sum(costs)} if costs else facts


def _may_be_content(key: str, value: Any) -> bool:
    """A vocabulary's unknown texts are taken for content. The application's own attributes and labels are not."""
    index = registry.registered()
    if key in index.safe_keys:
        return False
    if key.startswith(index.content_prefixes + index.content_keys) or key in _CONTENT_KEYS:
        return True
    return key.startswith(index.key_prefixes) and not isinstance(value, (int, float)) and ".metadata." not in key


def _sum_tokens(acts: list[Act]) -> tuple[int | None, int | None]:
    total_used = total_made = None
    for act in acts:
        used, made = act.reader.tokens(act.step)
        # The innermost span that has a count is the nearest to the model.
        for reader, step in act.inner:
            inner_used, inner_made = reader.tokens(step)
            used, made = (inner_used or used, inner_made or made) if used or made else (inner_used, inner_made)
        if used is not None:
            total_used = used + (total_used or 0)
        if made is not None:
            total_made = made + (total_made or 0)
    return total_used, total_made


def _enclosing(step: Step) -> Iterator[Step]:
    parent = step.parent
    while parent is not None:
        yield parent
        parent = parent.parent
