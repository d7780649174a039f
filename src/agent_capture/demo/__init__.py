"""Three runs of a support agent against a scripted model, with no key and no network."""

from agent_capture.demo.display import present
from agent_capture.demo.script import hand_written_agent

__all__ = ["present", "run"]


def run() -> None:
    """`agent-capture demo`: the hand-written loop, which needs no framework."""
    present("a hand-written agent loop", hand_written_agent)
