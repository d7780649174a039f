"""The decision from a run to its record: select the run, build the record, redact it, and restore its structure.

Every front end calls this. It starts no thread and knows no SDK type: a caller that needs time-outs passes a `Call`.
"""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from agent_capture import rules
from agent_capture.assembly.event import CONTENT_FIELDS, SIGNAL_FIELDS, STRUCTURE_FIELDS, RunEvent
from agent_capture.core import fields
from agent_capture.core.event import ToolActivity
from agent_capture.core.record import CaptureRecord, default_redactor
from agent_capture.pipeline.building import is_sampled, structure_record, with_run_content
from agent_capture.pipeline.truncate import cut_for_redactor

if TYPE_CHECKING:
    from agent_capture.core.step import Run
    from agent_capture.settings import Redactor, Settings
    from agent_capture.settings.values import Quota

Call = Callable[[str, Callable[[Any], Any], Any], Any]
"""Runs a rule or a redactor: `call(stage, function, argument)`. It awaits the result, and raises `DroppedError`."""

_MAX_COUNTED_ISSUES = 10_000
# While it works, a redactor takes several times the size of its text: `mask` 13 times on rows of addresses.
_REDACTION_OVERHEAD = 16
# Under a very small memory limit, an ordinary run is still redacted whole.
_MIN_REDACTED_BYTES = 256 * 1024


class DroppedError(Exception):
    """The run gives no record. `detail` may be logged: it names an exception's class, and never its text."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail


class Decision(Struct, frozen=True):
    """A run's record, redacted and not yet cut to size."""

    record: CaptureRecord
    held: bool
    """The run was not selected. Its record waits for bad feedback, and must not be sent or listed."""
    model_turns: int
    """For the log record's attributes."""


def call_here(stage: str, function: Callable[[Any], Any], argument: Any) -> Any:
    """The `Call` with no time-out, for commands and tests. An async function needs a thread with no running loop."""
    try:
        result = function(argument)
        if inspect.isawaitable(result):
            import asyncio

            return asyncio.run(_awaited(result))
        return result
    except (Exception, SystemExit) as error:
        raise DroppedError(f"{stage}_error", type(error).__name__) from None


async def _awaited(awaitable: Awaitable[Any]) -> Any:
    return await awaitable


class Decider:
    """Decides what becomes of each run. It is kept for the life of a set-up, as it counts for `content_per_issue`."""

    def __init__(self) -> None:
        self._periods: dict[str, tuple[float, int]] = {}
        """For each issue, when its present period began and how many of its records have had content since."""

    def decide(self, run: Run, event: RunEvent, settings: Settings, call: Call = call_here) -> Decision | None:
        """Return None for a run that is neither selected nor held. Raises `DroppedError`."""
        reason = _reason_to_keep(event, settings, call)
        held = reason is None
        if held and not settings.hold:
            return None
        record = structure_record(run, event, settings, reason or "feedback")
        if settings.redactor is not None and (held or self._may_have_content(record, run, settings.content_per_issue)):
            record = _with_redacted_content(record, run, event, settings, call)
        return Decision(record, held, event.usage.model_turns)

    def _may_have_content(self, record: CaptureRecord, run: Run, quota: Quota | None) -> bool:
        """Count a record against its issue's quota, and return whether it is within that.

        The clock is the run's, so that a replay decides the same.
        """
        if quota is None or record.issue is None:
            return True
        now = run.end_time / 1e9
        began, used = self._periods.pop(record.issue, (now, 0))
        if now - began >= quota.seconds:
            began, used = now, 0
        if len(self._periods) >= _MAX_COUNTED_ISSUES:
            least_recent = next(iter(self._periods))
            del self._periods[least_recent]
        self._periods[record.issue] = began, used + 1
        return used < quota.records


def fields_sure_to_be_read(settings: Settings) -> tuple[str, ...]:
    """Return the fields that every run's event will be asked for, by the rule or for its record."""
    if settings.rule is rules.suspicious:
        return SIGNAL_FIELDS
    if settings.rule is not None or settings.sample_rate < 1:
        return ()
    if settings.redactor is None or settings.content_per_issue is not None:
        return STRUCTURE_FIELDS
    return CONTENT_FIELDS


def _reason_to_keep(event: RunEvent, settings: Settings, call: Call) -> str | None:
    """Return `rule` or `sample`, or None if the run is not selected."""
    if settings.rule is not None and call("rule", settings.rule, event) is True:
        return "rule"
    if settings.sample_rate and is_sampled(event.invocation_id, settings.sample_rate):
        return "sample"
    return None


def _with_redacted_content(
    structure: CaptureRecord, run: Run, event: RunEvent, settings: Settings, call: Call
) -> CaptureRecord:
    """Add the run's content to the record of its structure, and pass that through the redactor."""
    raw = with_run_content(structure, run, event, settings)
    limit = max(_MIN_REDACTED_BYTES, settings.limits.max_memory_bytes // _REDACTION_OVERHEAD)
    # The run's size is known, and its record's would have to be measured.
    if run.size > limit:
        raw = cut_for_redactor(raw, limit)
    redacted = redact(raw, settings.redactor, call)
    if redacted.content != "redacted" and _names(redacted.tool_calls) == _names(raw.tool_calls):
        # With content, a tool that the model made up keeps its name. Without, it must not.
        return fields.copy_with(redacted, {"tool_calls": structure.tool_calls})
    return redacted


def _names(calls: Sequence[ToolActivity]) -> list[str]:
    return [call.name for call in calls]


def redact(record: CaptureRecord, redactor: Redactor | None, call: Call = call_here) -> CaptureRecord:
    """Pass a record that has raw content through the redactor. With no redactor, only its structure is left.

    Raises `DroppedError` if the redactor fails, or returns anything that cannot be written as a record.
    """
    if redactor is None:
        return default_redactor(record)
    returned = call("redactor", redactor, record)
    try:
        if not isinstance(returned, CaptureRecord):
            raise TypeError
        restored = returned if returned is record else _restored(record, returned)
        return restored if restored.content == "redacted" else default_redactor(restored)
    except Exception:
        raise DroppedError("redactor_result", f"a {type(returned).__name__} that is no valid record") from None


def _restored(given: CaptureRecord, returned: CaptureRecord) -> CaptureRecord:
    """Restore the structure that a redactor left unset, as one does that was written before a field existed.

    Nor can a redactor hide that content was cut, or name another format.
    """
    calls = tuple(returned.tool_calls)
    originals = _originals_of(calls, given.tool_calls)
    changes = {
        "truncated": given.truncated or returned.truncated,
        "schema_version": given.schema_version,
        "tool_calls": tuple(map(fields.with_structure_of, originals, calls)),
    }
    return fields.with_structure_of(given, fields.copy_with(returned, changes))


def _originals_of(calls: Sequence[ToolActivity], given: Sequence[ToolActivity]) -> Sequence[ToolActivity]:
    """For each call that a redactor returned, the one that it was made from. A new call stands for itself."""
    before, after = _names(given), _names(calls)
    if before == after:
        return given
    is_renamed = len(before) == len(after) and sorted(before) != sorted(after)
    if is_renamed:
        return given
    # Calls were dropped, added or sorted. Those that look alike are taken in their order.
    waiting: dict[tuple[str, bool], list[ToolActivity]] = {}
    for call in reversed(given):
        waiting.setdefault((call.name, call.error), []).append(call)
    originals = []
    for call in calls:
        alike = waiting.get((call.name, call.error))
        originals.append(alike.pop() if alike else call)
    return originals
