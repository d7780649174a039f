"""Records as eval cases: datasets for other tools, and cases that pytest replays."""

from agent_capture.evals.cases import AgentCase, CaseError, load_cases

__all__ = ["AgentCase", "CaseError", "load_cases"]
