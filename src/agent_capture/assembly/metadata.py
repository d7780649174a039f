"""What a run's spans say about it besides content: names, ids, labels, transport and usage."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

from msgspec import Struct

from agent_capture.assembly.call_tree import Call, CallTree
from agent_capture.core.json_values import clean_text
from agent_capture.core.names import as_given_name
from agent_capture.core.step import Run, Step
from agent_capture.guard.names import ai_span_name
from agent_capture.readers.base import cost_of, model_of, tokens_of

UNNAMED_AGENT = "agent"

# RPC and messaging spans may have HTTP attributes too, so those come last.
_TRANSPORT_KEYS = {
    "rpc": ("rpc.system", "rpc.system.name", "rpc.method"),
    "messaging": ("messaging.system", "messaging.destination.name", "messaging.operation.type"),
    "http": ("http.request.method", "http.method", "http.route", "url.scheme", "http.scheme"),
}


class Usage(Struct, gc=False):
    """What a run took. A count of tokens is None where no span reported any."""

    duration_ms: float
    model_turns: int
    input_tokens: int | None
    output_tokens: int | None
    models: tuple[str, ...] = ()


def agent_name(tree: CallTree) -> str:
    """Return the name of the first real agent. A workflow's own name is the last resort."""
    if not tree.agent_name:
        tree.agent_name = clean_text(_find_agent_name(tree)) or UNNAMED_AGENT
    return tree.agent_name


def _find_agent_name(tree: CallTree) -> str:
    if tree.run.bare:
        return _bare_name(tree)
    # Only an agent says who it is: an inner workflow may carry the name of the agent that started it.
    agents = (agent for agent in tree.agents if agent.kind == "agent" or agent is tree.root)
    for agent in agents:
        name = agent.reader.agent_name(agent.step)
        if name:
            return name
    # Failing that, any span on the main line may name the agent that it works for.
    for step in tree.steps:
        name = tree.registry.reader_for(step).agent_name(step)
        if name and tree.call_of[step].branch is None:
            return name
    return tree.root.reader.workflow_name(tree.root.step)


def _bare_name(tree: CallTree) -> str:
    """Return the outermost span's name if the guard would leave that on an AI span, or else the service's."""
    root = tree.run.root
    kept = {key: value for key, value in root.attributes.items() if key in tree.registry.safe_keys}
    others = {key: value for key, value in root.attributes.items() if key not in kept}
    exported_name, _ = ai_span_name(root.span.name, kept, others)
    if exported_name == root.span.name:
        return exported_name
    return resource_text(tree.run, "service.name") or ""


def sub_agent_name(tree: CallTree, call: Call) -> str | None:
    """Return the agent that made a model or tool call, or None if that is the run's own."""
    if call.outer is tree.root and tree.root.kind == "agent":
        return None
    branch = call.branch
    if branch is None:
        name = _nearest_agent_name(tree, call) or _name_of_last_speaker(tree, call)
        return name if name and name != agent_name(tree) else None
    # A tool that calls another, with no model to ask for that, does so for the agent that called it.
    is_called_by_tool = call.kind == branch.kind == "tool" and call.outer is branch
    if is_called_by_tool and branch not in tree.turns_of_branch:
        return sub_agent_name(tree, branch)
    name = _nearest_agent_name(tree, call)
    # A sub-agent without a name of its own may inherit its caller's.
    if name and name != agent_name(tree):
        return name
    if branch.kind == "tool":
        return as_given_name(branch.reader.tool_name(branch.step)) or UNNAMED_AGENT
    return branch.reader.own_name(branch.step) or UNNAMED_AGENT


def _nearest_agent_name(tree: CallTree, call: Call) -> str:
    """Return the first agent that the spans from a call outwards name, up to the root or an enclosing tool call."""
    for step in (call.step, *call.step.ancestors()):
        owner = tree.call_of.get(step)
        if owner is None or (owner is call.branch and owner.kind == "tool"):
            break
        name = tree.registry.reader_for(step).agent_name(step)
        if name:
            return clean_text(name)
        if call.branch is not None and step is call.branch.step:
            break
    return ""


def _name_of_last_speaker(tree: CallTree, call: Call) -> str:
    """Return the agent whose model spoke last before a tool call, for agents that have no spans of their own."""
    turn = tree.turn_before(call)
    if call.kind != "tool" or turn is None:
        return ""
    return _nearest_agent_name(tree, turn)


def resource_text(run: Run, key: str) -> str | None:
    """Return an attribute of the service that made the run."""
    value = run.root.span.resource.attributes.get(key)
    return None if value is None or value == "" else clean_text(str(value))


def find_id(tree: CallTree, keys: tuple[str, ...]) -> str:
    """Return the first user or session id under one of `keys`."""
    for place in _places(tree):
        for key in keys:
            value = place.get(key)
            if isinstance(value, (str, int)) and value != "":
                return str(value)
    return ""


def labels(tree: CallTree, keys: Iterable[str]) -> dict[str, Any]:
    """Return the run's first scalar value for each of these attribute or metadata keys that it has."""
    missing = set(keys)
    found: dict[str, Any] = {}
    for place in chain(_places(tree), [tree.run.root.span.resource.attributes]):
        for key in [key for key in missing if isinstance(place.get(key), (str, int, float))]:
            found[key] = place[key]
            missing.remove(key)
        if not missing:
            break
    return {key: found[key] for key in keys if key in found}


def _places(tree: CallTree) -> Iterator[Mapping[str, Any]]:
    """Yield where ids and labels may be. A sub-agent comes last, as it may have a session of its own."""
    run = tree.run
    yield from _places_on(tree, (step for step in tree.steps if tree.call_of[step].branch is None))
    yield run.baggage
    yield from (step.attributes for step in run.root.ancestors())
    yield from _places_on(tree, (step for step in tree.steps if tree.call_of[step].branch is not None))


def _places_on(tree: CallTree, steps: Iterable[Step]) -> Iterator[Mapping[str, Any]]:
    """Yield these spans' attributes, those of their log records, and the labels that their readers find."""
    for step in steps:
        yield step.attributes
        yield from (log.attributes for log in step.logs)
        call = tree.call_of[step]
        # A model call only repeats its agent's metadata.
        if step is call.step and (call.kind != "model" or tree.run.bare):
            yield call.reader.quirks.labels(step)


def transport(run: Run) -> str | None:
    """Return how the request that started the run came in."""
    for step in (run.root, *run.root.ancestors()):
        for name, keys in _TRANSPORT_KEYS.items():
            if any(key in step.attributes for key in keys):
                return name
    return None


def usage(tree: CallTree) -> Usage:
    """Return the run's duration, its number of turns, its tokens and its models."""
    # An agent's own count may leave out its sub-agents or include its earlier runs, so the turns' come first.
    tokens = _sum_tokens(tree.turns)
    if tokens == (None, None):
        tokens = _sum_tokens([tree.root])
    if tokens == (None, None):
        tokens = _sum_tokens([agent for agent in tree.agents if agent.outer is tree.root])
    end = tree.run.end_time
    start = min(tree.root.step.span.start_time or end, end)
    return Usage((end - start) / 1e6, len(tree.turns), *tokens, _models(tree))


def _sum_tokens(calls: list[Call]) -> tuple[int | None, int | None]:
    """Return the calls' total input and output tokens. A total is None if no call has a count for it."""
    total_input = total_output = None
    for call in calls:
        input_tokens, output_tokens = tokens_of(call.reader, call.step)
        # The innermost span that has a count is the nearest to the model.
        for reader, step in call.spans[1:]:
            inner_input, inner_output = tokens_of(reader, step)
            if input_tokens or output_tokens:
                input_tokens = inner_input or input_tokens
                output_tokens = inner_output or output_tokens
            else:
                input_tokens, output_tokens = inner_input, inner_output
        if input_tokens is not None:
            total_input = input_tokens + (total_input or 0)
        if output_tokens is not None:
            total_output = output_tokens + (total_output or 0)
    return total_input, total_output


def _models(tree: CallTree) -> tuple[str, ...]:
    models: dict[str, None] = {}
    for turn in tree.turns:
        for reader, step in turn.spans:
            name = model_of(reader, step)
            if name:
                models[name] = None
                break
    return tuple(models)


def metadata(tree: CallTree, used: Usage, error_message: str) -> dict[str, Any]:
    """Return the agent's attributes that are not content, and the run's measures."""
    first_agent = next((agent for agent in tree.agents if agent.kind == "agent"), tree.root)
    attributes = {**first_agent.step.attributes, **tree.root.step.attributes}
    found = {key: value for key, value in attributes.items() if not tree.registry.may_be_content(key, value)}
    found |= {
        "duration_ms": used.duration_ms,
        "model_turns": used.model_turns,
        # Zeros rather than None, so that a rule's comparison cannot raise.
        "input_tokens": used.input_tokens or 0,
        "output_tokens": used.output_tokens or 0,
        "models": used.models,
        "error_message": error_message,
    }
    costs = [cost for cost in map(_cost, tree.turns) if cost is not None]
    if costs:
        found["cost"] = sum(costs)
    return found


def _cost(turn: Call) -> float | None:
    for reader, step in reversed(turn.spans):
        cost = cost_of(reader, step)
        if isinstance(cost, (int, float)):
            return cost
    return None
