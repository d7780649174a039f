"""Stops the tools that no hook answers for, at the earliest moment at which one can be told from those that it does.

That is before the replay starts, at a model's reply that calls the tool, at the tool's span, or as its function is
entered. If all of those miss it, the new run's record still fails the test.
"""

from __future__ import annotations

import functools
import gc
import re
import sys
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from types import FunctionType
from typing import Any

from opentelemetry.trace import Span

from agent_capture.core.json_values import as_text
from agent_capture.core.record import CaptureRecord
from agent_capture.evals.cases import CaseError
from agent_capture.evals.replay import stubs
from agent_capture.evals.replay.tools import RecordedTools, is_the_applications
from agent_capture.manual import operations
from agent_capture.manual.decorating import AnyFunction

# The modules of agent frameworks whose tools no hook stops.
_OTHER_FRAMEWORKS = (
    "agent_framework",
    "agno",
    "autogen",
    "autogen_agentchat",
    "beeai_framework",
    "claude_agent_sdk",
    "crewai",
    "dspy",
    "haystack",
    "livekit.agents",
    "llama_index.core.agent",
    "pipecat",
    "semantic_kernel",
    "smolagents",
    "strands",
)
# The scopes in which the covered frameworks are traced. Their tool spans start before the hook is reached.
_COVERED_SCOPE = re.compile(r"pydantic-ai|langchain|langgraph|openai_agents|google_adk|gcp\.vertex\.agent")
# These trace frameworks and hand-written loops alike.
_VENDOR_SCOPES = ("langfuse-sdk", "langsmith", "mlflow", "braintrust")
_MCP_SCOPES = ("mcp-python-sdk", "fastmcp")
# How smolagents gives its answer.
_OUTPUT_TOOLS = frozenset({"final_answer"})


class Coverage:
    """Watches one replay for tools that would run although they are not in `real`.

    `has_framework` says whether a framework that has hooks is imported.
    """

    def __init__(self, tools: RecordedTools, has_framework: Callable[[], bool]) -> None:
        self.tools = tools
        self._has_framework = has_framework
        self._recorded = {entry.name for entry in tools.case.tools} - _OUTPUT_TOOLS
        self._framework_spans: list[Span] = []
        self._may_have_seen_framework = False
        self._traps: ExitStack | None = None
        self._lock = threading.Lock()

    def check_start(self, has_stub_list: bool) -> None:
        """Raise `CaseError` if the case has a tool that, as far as can be told, nothing would keep from running."""
        unnamed = sorted(self._unnamed(self._recorded))
        self._check_other_frameworks(unnamed, has_stub_list)
        if unnamed and not self._has_framework() and set(unnamed) - _listed_mcp_tools():
            raise CaseError(
                f"the replay did not start: nothing would keep {', '.join(unnamed)} from running. Name the functions in"
                " stub=[...], or decorate them with @agent_capture.tool. If they are tools of Pydantic AI, LangChain,"
                " the OpenAI Agents SDK or ADK, import your agent before the replay. If they are gone, delete their"
                " entries"
            )

    def _check_other_frameworks(self, unnamed: list[str], has_stub_list: bool) -> None:
        """Raise `CaseError` if a framework without hooks is imported, unless the test has accounted for its tools."""
        others = [name for name in _OTHER_FRAMEWORKS if name in sys.modules]
        others_call_no_tool = has_stub_list and not self.tools.stubbed
        # A case with no tool shows nothing: a live model may still call one.
        all_are_named = not unnamed and bool(self._recorded or self.tools.stubbed)
        if others and not others_call_no_tool and not all_are_named:
            raise CaseError(
                f"the replay did not start: it cannot keep the tools of {others[0]} from running"
                f" ({', '.join(unnamed) or 'the case has none'}). Name their functions in stub=[...], or those that"
                f" may run in real=[...]. Pass stub=[] if {others[0]} calls no tool here"
            )

    def start_span(self, start: Callable[[], Span], scope: str, name: str, attributes: Mapping[str, Any]) -> Span:
        """Return `start()`, unless that would be the span of a tool that no hook stands behind."""
        if _COVERED_SCOPE.search(scope):
            self._may_have_seen_framework = True
            span = start()
            self._framework_spans.append(span)
            return span
        if not self._is_in_framework():
            self._set_traps()
        if scope.startswith(_VENDOR_SCOPES) and self._has_framework():
            self._may_have_seen_framework = True
            return start()
        tool = _tool_of_span(name, attributes)
        # These have hooks of their own, which come later.
        is_hooked = scope == operations.SCOPE or scope in _MCP_SCOPES
        if tool and not is_hooked and tool not in self.tools.stubbed | _OUTPUT_TOOLS:
            self.stop([tool])
        return start()

    def uncovered(self, offered: set[str], forced: set[str]) -> set[str]:
        """Of the tools that a model is being offered, those that a hand-written loop would run if it called them."""
        if not offered or self._is_in_framework():
            return set()
        # To force a tool on the model is the usual way to get a structured answer.
        output_tools = forced - self._recorded
        unnamed = self._unnamed(offered - output_tools - _OUTPUT_TOOLS)
        if unnamed:
            unnamed -= _listed_mcp_tools()
        return unnamed

    def stop(self, names: Iterable[str]) -> None:
        """Raise `CaseError` for the first of these tools that is not in `real`."""
        __tracebackhide__ = True
        for name in sorted(names):
            self.tools.forbid(name, "a tool that no supported framework calls, and its function is not in stub=[...]")

    def close(self) -> None:
        """Give the trapped functions their own code back."""
        with self._lock:
            traps, self._traps = self._traps, ExitStack()
        if traps is not None:
            traps.close()

    def check_none_escaped(self, record: CaptureRecord) -> None:
        """Refuse a run in which a hand-written loop called a recorded tool that nothing stood in for."""
        if self._may_have_seen_framework:
            return
        tools = self.tools
        escaped = {call.name for call in record.tool_calls if not call.error} - tools.real - set(tools.answered)
        for name in sorted(escaped & self._recorded):
            tools.refuse(f"the tool {name!r} RAN, as the replay could not reach it. Name its function in stub=[...]")

    def _unnamed(self, names: set[str]) -> set[str]:
        """Return those of `names` that are not in `real` or `stub`, nor under `@agent_capture.tool`."""
        return names - self.tools.real - self.tools.stubbed - set(operations.ToolCall.decorated.values())

    def _is_in_framework(self) -> bool:
        """Return whether a framework that has hooks is in the middle of a run."""
        return any(span.is_recording() for span in self._framework_spans) or _is_in_untraced_framework()

    def _set_traps(self) -> None:
        """Guard each function of the application's that is named as a recorded tool is.

        A framework's hook answers before that function is reached, so only a hand-written loop gets there.
        """
        with self._lock:
            if self._traps is not None:
                return
            self._traps = ExitStack()
            for function in _functions_named(self._unnamed(self._recorded)):
                trap = functools.partial(self._call_in_framework_only, stubs.copy_of(function))
                self._traps.enter_context(stubs.redirected(function, trap))

    def _call_in_framework_only(self, function: AnyFunction, /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        # In a framework's run, the caller is a graph node or a callback.
        if not self._is_in_framework():
            self.stop([function.__name__])
        return function(*args, **kwargs)


def _is_in_untraced_framework() -> bool:
    """Return whether LangChain or the OpenAI Agents SDK is running. Uninstrumented, they make no span."""
    langchain_config = getattr(sys.modules.get("langchain_core.runnables.config"), "var_child_runnable_config", None)
    if langchain_config is not None and langchain_config.get():
        return True
    get_agents_trace = getattr(sys.modules.get("agents.tracing"), "get_current_trace", None)
    return get_agents_trace is not None and get_agents_trace() is not None


def _tool_of_span(span_name: str, attributes: Mapping[str, Any]) -> str | None:
    """The name of the tool, if it is a tool's span."""
    is_tool = attributes.get("gen_ai.operation.name") == "execute_tool" or span_name.startswith("execute_tool ")
    if not is_tool and attributes.get("openinference.span.kind") != "TOOL":
        return None
    name = as_text(attributes.get("gen_ai.tool.name") or attributes.get("tool.name"))
    return name or span_name.removeprefix("execute_tool ")


def _functions_named(names: set[str]) -> list[FunctionType]:
    """The application's functions and methods with these names, but for LangGraph's handoffs."""
    if not names:
        return []
    named = [each for each in gc.get_objects() if type(each) is FunctionType and each.__code__.co_name in names]
    return [each for each in named if is_the_applications(each) and not stubs.makes_command(each)]


def _listed_mcp_tools() -> set[str]:
    """The tools that any MCP session has listed, which it may have done before the replay."""
    session_class = getattr(sys.modules.get("mcp.client.session"), "ClientSession", None)
    if session_class is None:
        return set()
    sessions = [each for each in gc.get_objects() if session_class in type(each).__mro__]
    return {name for session in sessions for name in getattr(session, "_tool_output_schemas", ())}
