"""Whether a replayed run is fixed, whether it fails as the original did, and how the two compare."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from io import StringIO
from typing import TYPE_CHECKING

from rich.console import Console
from rich.table import Table

from agent_capture.core.event import UNSUCCESSFUL, ToolActivity
from agent_capture.core.json_values import as_text, load_json
from agent_capture.core.record import CaptureRecord
from agent_capture.evals.cases import ANY_VALUE, AgentCase, Call, CaseError, Expected
from agent_capture.terminal import printable

if TYPE_CHECKING:
    from agent_capture.evals.replay.session import Replay

# These are read from the model's last reply.
_ANSWER_SIGNALS = frozenset({"cut_answer", "empty_answer", "refusal"})
_WIDTH = 110
_MAX_CELL_CHARACTERS = 600


def faults(replay: Replay) -> list[str]:
    """What is wrong with the new run, in a sentence each."""
    new, expected = replay.record, replay.case.expected
    if _is_unsuccessful(replay):
        return [f"the run ended as {_status(new)}"]
    found = [f"it has the signal {signal} again" for signal in _checked_signals(replay) if _has_signal(replay, signal)]
    if expected.tool_calls is not None:
        wanted = [Call(each) if isinstance(each, str) else each for each in expected.tool_calls]
        found += _call_faults(wanted, new.tool_calls)
    if _has_own_answer(replay):
        found += _answer_faults(expected, new.output_text)
    return found


def require_something_checked(replay: Replay) -> None:
    """Raise `CaseError` if the new run would have passed whatever it did."""
    __tracebackhide__ = True
    case = replay.case
    checks_answer = case.expected.checks_answer and _has_own_answer(replay)
    if case.expected.tool_calls is not None or checks_answer:
        return
    if case.record.status in UNSUCCESSFUL:
        return
    signals = set(_checked_signals(replay))
    if not signals:
        cause = "the original run has no error or signal"
        if not _has_own_answer(replay):
            cause = "the recorded model ran out of turns, so there is no answer"
        raise CaseError(f'there is nothing to check: {cause}. Fill in "expected" in {case.path}')
    new = replay.record
    saw_model_call = new.finish_reason is not None or bool(new.models)
    if signals & {"cut_answer", "refusal"} and not saw_model_call:
        raise CaseError(
            f"there is nothing to check: {' and '.join(sorted(signals))} shows only on a model call's span, and the"
            f' replay saw none. Instrument the model client as in production, or fill in "expected" in {case.path}'
        )


def why_not_reproduced(case: AgentCase, error: BaseException | None, is_assertion: bool) -> str | None:
    """Say why a test that ended with `error` is no proof that the case catches its bug. None if it is proof."""
    if error is None:
        return "the test passes, so this case does not catch the bug"
    if isinstance(error, CaseError):
        return "the case could not be replayed or judged"
    original, replay = case.record, case.last_replay
    has_original_class = _short_name(original.error_type) == type(error).__name__
    if replay is None and (is_assertion or has_original_class):
        return None
    if replay is None or not replay.records:
        return "the test failed before the agent had run"
    if _is_unsuccessful(replay):
        return _why_another_failure(original, replay)
    if is_assertion:
        return None
    return f"the test raised {type(error).__name__} outside the agent's run"


def _why_another_failure(original: CaptureRecord, replay: Replay) -> str | None:
    """Say how an unsuccessful new run differs from the original. None if it failed in the same way."""
    new = replay.record
    replayed_error = replay.model is not None and replay.model.gave_error
    same_class = original.error_type is None or _short_name(original.error_type) == _short_name(new.error_type)
    if original.status in UNSUCCESSFUL and (same_class or replayed_error):
        return None
    return f"it fails in another way: the original is {_status(original)}, and this run is {_status(new)}"


def report(lines: Sequence[str], original: CaptureRecord, new: CaptureRecord) -> str:
    """Return a failure's message: these lines, and then the two runs side by side."""
    return "\n".join([*map(printable, lines), "", comparison(original, new)])


def comparison(original: CaptureRecord, new: CaptureRecord) -> str:
    """The two runs side by side, as plain text."""
    table = Table("", "original", "this run", box=None, pad_edge=False)
    for column in table.columns:
        column.overflow = "fold"
    for (label, before), after in zip(_summary(original).items(), _summary(new).values(), strict=True):
        table.add_row(label, _cell(before), _cell(after))
    text = StringIO()
    Console(file=text, width=_WIDTH, markup=False, emoji=False, highlight=False, color_system=None).print(table)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def _is_unsuccessful(replay: Replay) -> bool:
    """Return whether the new run was unsuccessful, other than through the recorded model's running out of turns."""
    if replay.model is not None and replay.model.has_caused(replay.record.error_type):
        return False
    return replay.record.status in UNSUCCESSFUL


def _has_own_answer(replay: Replay) -> bool:
    """False if the answer is only the empty one of a recorded model that ran out of turns."""
    return replay.model is None or not replay.model.ran_out


def _checked_signals(replay: Replay) -> list[str]:
    """The original's signals, without those about the answer if the new run has none of its own."""
    signals = replay.case.record.signals or ()
    return [signal for signal in signals if signal not in _ANSWER_SIGNALS or _has_own_answer(replay)]


def _has_signal(replay: Replay, signal: str) -> bool:
    """Return whether the new run has a signal through its own doing."""
    new = replay.record
    if signal not in (new.signals or ()):
        return False
    if signal != "tool_error" or replay.tools is None:
        return True
    # An error that the case itself gave says nothing about the agent.
    not_replayed = Counter(call.name for call in new.tool_calls) - replay.tools.answered
    return any(call.error and call.name in not_replayed for call in new.tool_calls)


def _call_faults(wanted: list[Call], made: Sequence[ToolActivity]) -> Iterator[str]:
    """Yield the first wanted call that was not made in its turn, and each call that should not have been made.

    Other tools may be called too, but the wanted ones in no other way. If no call is wanted, none may be made.
    """
    remaining = iter(made)
    for call in wanted:
        if not _is_among(call, remaining):
            detail = " in the expected order" if _is_among(call, made) else ""
            yield f"it did not call {_call_text(call)}{detail}"
            break
    names = {call.name for call in wanted}
    for each in made:
        is_wanted = any(call.matches(each.name, each.arguments) for call in wanted)
        if not is_wanted and (each.name in names or not wanted):
            yield f"it called {_call_text(each)}, which is not expected"


def _is_among(call: Call, made: Iterable[ToolActivity]) -> bool:
    """Return whether one of `made` matches `call`. An iterator is consumed up to that one."""
    return any(call.matches(each.name, each.arguments) for each in made)


def _answer_faults(expected: Expected, answer: str) -> Iterator[str]:
    if expected.output not in (None, "") and not _is_same_answer(expected.output, answer):
        yield f"the answer is not {expected.output!r}"
    for text in expected.texts:
        if text not in answer:
            yield f"the answer does not contain {text!r}"


def _is_same_answer(wanted: object, answer: str) -> bool:
    """Return whether two answers are the same text, but for the space around it, or the same JSON value."""
    text = as_text(wanted).replace("\r\n", "\n")
    if text.strip() == answer.replace("\r\n", "\n").strip():
        return True
    with suppress(ValueError):
        return bool(load_json(text) == load_json(answer))
    return False


def _summary(record: CaptureRecord) -> dict[str, str]:
    calls = [_call_text(call) + (" failed" if call.error else "") for call in record.tool_calls]
    return {
        "status": _status(record),
        "signals": ", ".join(record.signals or ()),
        "tool calls": "\n".join(calls),
        "answer": record.output_text,
    }


def _cell(text: str) -> str:
    if len(text) > _MAX_CELL_CHARACTERS:
        text = f"{text[:_MAX_CELL_CHARACTERS]}..."
    return printable(text) or "-"


def _status(record: CaptureRecord) -> str:
    if record.error_type is None:
        return record.status
    return f"{record.status} ({record.error_type})"


def _call_text(call: Call | ToolActivity) -> str:
    if call.arguments == ANY_VALUE:
        return call.name
    return f"{call.name}({as_text(call.arguments)})"


def _short_name(error_type: str | None) -> str:
    return (error_type or "").rpartition(".")[2]
