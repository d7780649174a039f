"""Records as eval cases: datasets for other tools, and cases that pytest replays."""

from agent_capture.evals.case_file import CaseError
from agent_capture.evals.cases import AgentCase, load_cases

__all__ = ["AgentCase", "CaseError", "load_cases"]
