"""One replay, from the checks before it starts to the verdict."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from typing import Any

from agent_capture.core.record import CaptureRecord
from agent_capture.evals.cases import AgentCase, CaseError
from agent_capture.evals.replay import patches, stubs, verdict
from agent_capture.evals.replay.coverage import Coverage
from agent_capture.evals.replay.hooks import active
from agent_capture.evals.replay.model import RecordedModel
from agent_capture.evals.replay.tools import RecordedTools
from agent_capture.testing import InMemoryCapture

_NO_RUN = (
    "the replay saw no agent run. Run the agent inside the `with` block, to its end. It needs the instrumentation that "
    "it has in production, or `agent_capture.invocation` around a hand-written loop"
)


class Replay:
    """The context manager of `AgentCase.replay`. It acts on all threads of the process, until the block ends.

    The agent's exception passes through, unless a recorded model's empty answer caused it. If the replay had to refuse
    a call, it raises `CaseError` at the end of the block, whatever the framework made of that refusal.
    """

    def __init__(
        self,
        case: AgentCase,
        tools: str,
        real: Iterable[str],
        stub: Iterable[Callable[..., Any]] | Mapping[str, Callable[..., Any]] | None,
        model: str,
    ) -> None:
        _check_mode("tools", tools)
        _check_mode("model", model)
        real_names = _tool_names(real)
        self.case = case
        self.tools: RecordedTools | None = None
        self.model: RecordedModel | None = None
        self._coverage: Coverage | None = None
        self._refusals: list[str] = []
        self._stubs: list[stubs.Stub] | None = None
        self._capture: InMemoryCapture | None = None
        if tools == "recorded":
            if stub is not None:
                self._stubs = stubs.stubs_of(stub)
            stubbed = [each.name for each in self._stubs or ()]
            self.tools = RecordedTools(case, real_names, stubbed, self._refuse)
            self._coverage = Coverage(self.tools, patches.has_framework)
        if model == "recorded":
            self.model = RecordedModel(case, self._refuse)

    def __enter__(self) -> Replay:
        if self._capture is not None or active.capture is not None:
            raise CaseError("one replay runs at a time, and each runs once: call replay() again after this one")
        if self._coverage is not None:
            self._coverage.check_start(has_stub_list=self._stubs is not None)
        with ExitStack() as stack:
            self._capture = stack.enter_context(_new_capture())
            stack.enter_context(patches.applied(self._capture, self._coverage, self.model))
            if self._coverage is not None:
                for each in self._stubs or ():
                    stack.enter_context(each.applied(self._coverage.tools))
                stack.callback(self._coverage.close)
            self._undo = stack.pop_all()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        __tracebackhide__ = True
        self._undo.close()
        if error is not None and not isinstance(error, Exception):
            return False
        self._check_escapes()
        self._raise_refusals()
        if error is None:
            return False
        if self.records and sys.version_info >= (3, 11):
            error.add_note(verdict.comparison(self.case.record, self.record))
        return self.model is not None and self.model.has_caused(type(error).__name__)

    async def __aenter__(self) -> Replay:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        __tracebackhide__ = True
        return self.__exit__(kind, error, traceback)

    @property
    def records(self) -> list[CaptureRecord]:
        """The record of every run in the block, unredacted. They reach no store or exporter."""
        if self._capture is None:
            return []
        # A tool call that is in no run gets a record too, and that must not pass for the agent's.
        return [each for each in self._capture.records if each.input_text or self._is_same_agent(each)]

    @property
    def record(self) -> CaptureRecord:
        """The new run's record: the last run of the original's agent, or else with its input, or else the last."""
        __tracebackhide__ = True
        records = self.records
        if not records:
            raise CaseError(_NO_RUN)
        same_agent = [each for each in records if self._is_same_agent(each)]
        same_input = [each for each in records if each.input_text == self.case.input]
        return (same_agent or same_input or records)[-1]

    def assert_fixed(self) -> None:
        """Fail if the new run was unsuccessful, has a signal of the original's again, or misses `expected`.

        It also fails, with `CaseError`, if there was no run or there is nothing to check.
        """
        __tracebackhide__ = True
        self._raise_refusals()
        faults = verdict.faults(self)
        if faults:
            lines = [f"{self.case.path.name} is not fixed:", *(f"- {fault}" for fault in faults)]
            if self.case.expected.note:
                lines.append(f"Note: {self.case.expected.note}")
            raise AssertionError(verdict.report(lines, self.case.record, self.record))
        verdict.require_something_checked(self)

    def _is_same_agent(self, record: CaptureRecord) -> bool:
        return record.agent_name == self.case.record.agent_name

    def _refuse(self, reason: str) -> CaseError:
        """Note that the test must fail, and return the error that stops the call."""
        if reason not in self._refusals:
            self._refusals.append(reason)
        return CaseError(reason)

    def _raise_refusals(self) -> None:
        __tracebackhide__ = True
        if self._refusals:
            raise CaseError("\n\n".join(self._refusals)) from None

    def _check_escapes(self) -> None:
        """Fail the test if the record shows that a tool or the model was reached by a way that no hook covers."""
        if not self.records:
            return
        if self._coverage is not None:
            self._coverage.check_none_escaped(self.record)
        if self.model is not None and self.record.models and not self.model.requests:
            self._refuse(
                'model="recorded" answered no call, so another model did. '
                "It serves OpenAI's chat completions and responses, and Anthropic's messages"
            )


def _check_mode(name: str, value: str) -> None:
    if value not in ("recorded", "live"):
        raise ValueError(f"{name} must be 'recorded' or 'live', not {value!r}")


def _tool_names(real: Iterable[str]) -> list[str]:
    """Check the argument `real=`. A single text counts as one name."""
    names = [real] if isinstance(real, str) else list(real)
    if not all(isinstance(name, str) for name in names):
        raise TypeError("real must be a list of tool names")
    return names


def _new_capture() -> InMemoryCapture:
    """Return providers that capture every run whole. The application's settings and destinations play no part."""
    with patches.environment({name: None for name in os.environ if name.startswith("OTEL_")}):
        return InMemoryCapture(redactor="keep_all", sample_rate=1, conversation=True, bare_calls=True)
