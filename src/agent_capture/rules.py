"""Rules decide which runs are kept. Any function from a `CaptureEvent` to `True` or `False` is one."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from agent_capture.composing import Plan, composed, text_set
from agent_capture.core.event import CaptureEvent

if TYPE_CHECKING:
    from agent_capture.settings import Rule

__all__ = [
    "BUILT_IN",
    "all_of",
    "always",
    "any_of",
    "by_agent",
    "by_user",
    "costly",
    "cut_answer",
    "empty_answer",
    "failed",
    "none_of",
    "refusal",
    "slow",
    "suspicious",
    "tool_error",
    "tool_loop",
    "unsuccessful",
]


def failed(event: CaptureEvent) -> bool:
    """The run ended in an error."""
    return event.failed


def unsuccessful(event: CaptureEvent) -> bool:
    """The run failed, was cancelled or never ended. A pause for approval does not count."""
    return event.unsuccessful


def suspicious(event: CaptureEvent) -> bool:
    """The run was unsuccessful, or has any signal."""
    return event.unsuccessful or bool(event.signals)


def tool_error(event: CaptureEvent) -> bool:
    """A tool call failed, even if the run recovered."""
    return event.tool_error


def tool_loop(event: CaptureEvent) -> bool:
    """One tool was called three times with the same arguments."""
    return "tool_loop" in event.signals


def cut_answer(event: CaptureEvent) -> bool:
    """The model ran out of tokens in its answer."""
    return "cut_answer" in event.signals


def empty_answer(event: CaptureEvent) -> bool:
    """The run completed with no answer of any kind."""
    return "empty_answer" in event.signals


def refusal(event: CaptureEvent) -> bool:
    """The provider flagged the answer as a refusal."""
    return "refusal" in event.signals


def always(event: CaptureEvent) -> bool:
    """Every run."""
    return True


def slow(seconds: float) -> Rule:
    """The run took longer than `seconds`."""
    milliseconds = _threshold("seconds", seconds) * 1000
    return lambda event: (event.metadata.get("duration_ms") or 0) > milliseconds


def costly(tokens: int) -> Rule:
    """The run used more than `tokens`, input and output together."""
    _threshold("tokens", tokens)
    return lambda event: sum(event.metadata.get(key) or 0 for key in ("input_tokens", "output_tokens")) > tokens


def by_agent(name: str, *more: str) -> Rule:
    """The run's agent has one of these names."""
    names = text_set("agent names", (name, *more))
    return lambda event: event.agent_name in names


def by_user(user_id: str, *more: str) -> Rule:
    """The run's user has one of these ids."""
    ids = text_set("user ids", (user_id, *more))
    return lambda event: event.user_id in ids


def any_of(*rules: Rule) -> Rule:
    """One of the rules returns `True`. They are asked in order, until the answer is known."""

    def plan(event: CaptureEvent) -> Plan[bool]:
        for rule in rules:
            if (yield rule(event)) is True:
                return True
        return False

    return composed(rules, plan)


def all_of(*rules: Rule) -> Rule:
    """Each of the rules returns `True`."""

    def plan(event: CaptureEvent) -> Plan[bool]:
        for rule in rules:
            if (yield rule(event)) is not True:
                return False
        return True

    return composed(rules, plan)


def none_of(*rules: Rule) -> Rule:
    """None of the rules applies. Any truthy answer excludes the run, so that a doubt keeps nothing."""

    def plan(event: CaptureEvent) -> Plan[bool]:
        for rule in rules:
            if (yield rule(event)):
                return False
        return True

    return composed(rules, plan)


def _threshold(name: str, value: float) -> float:
    if isinstance(value, bool) or not isinstance(value, (int, float)):
        raise TypeError(f"{name} must be a number, not {type(value).__name__}")
    if not value >= 0:
        raise ValueError(f"{name} must be 0 or more, not {value}")
    return value


BUILT_IN: Mapping[str, Rule] = {
    rule.__name__: rule
    for rule in (suspicious, failed, unsuccessful, tool_error, tool_loop, cut_answer, empty_answer, refusal, always)
}
"""The rules that settings and the command line know by name."""
