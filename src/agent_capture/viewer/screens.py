"""The viewer's three screens: the issues, the runs of one issue, and a run with its form for saving a case."""

from __future__ import annotations

from collections import defaultdict, deque
from http import HTTPStatus
from pathlib import Path
from typing import Any, NamedTuple

from flask import abort, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from agent_capture.core.conversation import Turn
from agent_capture.core.event import ToolActivity
from agent_capture.core.json_values import as_text
from agent_capture.core.record import CaptureRecord
from agent_capture.evals.case_folder import CaseConflictError, SavedCase, read_case, save_case
from agent_capture.evals.cases import CaseError, file_name, why_unfit
from agent_capture.evals.fictional import fill_placeholders
from agent_capture.stores.issues import largest_first
from agent_capture.terminal import further_fields
from agent_capture.viewer import charts
from agent_capture.viewer.index import PAGE_SIZE, Group, Index, Query


class Review(NamedTuple):
    """What a reviewer writes about a run."""

    output: str = ""
    contains: str = ""
    note: str = ""

    @classmethod
    def of(cls, case: SavedCase | None) -> Review:
        if case is None:
            return cls()
        expected = case.expected
        output = "" if expected.output is None else as_text(expected.output)
        return cls(output, "\n".join(expected.texts), expected.note or "")

    def changes_from(self, earlier: Review) -> dict[str, Any]:
        """The keys of `expected` to set. An untouched field is left out, as the file can hold more than text."""
        values = {
            "output": fill_placeholders(self.output) or None,
            "contains": [fill_placeholders(line.strip()) for line in self.contains.splitlines() if line.strip()],
            "note": self.note,
        }
        return {key: value for key, value in values.items() if getattr(self, key) != getattr(earlier, key).strip()}


class Form(NamedTuple):
    """The form of a run, and what is to be said about it."""

    review: Review
    case: SavedCase | None = None
    version: str | None = None
    """That of the case file which the reviewer has seen."""
    theirs: Review | None = None
    """What someone else has saved meanwhile."""
    error: str | None = None
    status: int = HTTPStatus.OK


class Step(NamedTuple):
    """Either a tool call, or a reply of the model that said something or failed."""

    call: ToolActivity | None = None
    turn: Turn | None = None


class Screens:
    """The pages of one source. Cases are saved in `cases`, or not at all."""

    def __init__(self, index: Index, cases: Path | None) -> None:
        self._index = index
        self._cases = cases

    def issues(self) -> str:
        """Show a page of the issues, largest first, under the charts of them all."""
        index = self._index
        ranked = largest_first(index.issues.values())
        if not ranked:
            return render_template("empty.html")
        period = charts.Period(index.all_runs)
        asked_start = request.args.get("start", 0, type=int)
        start = min(max(asked_start, 0), len(ranked) - 1)
        return render_template(
            "issues.html",
            issues=ranked[start : start + PAGE_SIZE],
            start=start,
            issue_count=len(ranked),
            affected=sum(issue.runs for issue in ranked),
            period=period,
            series=charts.time_by_issue(ranked, period),
            releases=charts.releases_by_issue(ranked),
        )

    def runs(self, issue_id: str) -> str:
        """Show a page of one issue's runs, or of all runs, newest first."""
        if not self._index.all_runs.runs:
            return render_template("empty.html")
        group = self._group(issue_id)
        text = request.args.get("q", "").strip()
        # Past `content_per_issue` an issue's newest runs have no text, and would hide those that can be reviewed.
        only_some_have_content = 0 < group.runs_with_content < group.runs
        needs_content = only_some_have_content and not text and "every" not in request.args
        query = Query(text, request.args.get("release"), needs_content)
        before = self._index.row(request.args.get("before", ""))
        page = self._index.page(group, before, query)
        period = charts.Period(self._index.all_runs)
        return render_template(
            "runs.html",
            issue=group,
            page=page,
            query=query,
            is_first_page=before is None,
            saved_ids={entry.id for entry in page.entries if self._has_case(entry.id)},
            period=period,
            series=charts.time_by_release(group, period),
            releases=charts.releases_of(group),
        )

    def run(self) -> ResponseReturnValue:
        """Show a run, and on a POST save it as a case."""
        # The id is no part of the path, as a record file may have any text for one.
        row = self._index.row(request.args.get("id", ""))
        entry = None if row is None else self._index.entry(row)
        if row is None or entry is None:
            abort(404, "This run is not in the source. It may have expired or been deleted.")
        record = entry.record()
        issue = self._index.issues.get(entry.issue_id or "")
        group = self._index.all_runs
        if issue is not None and request.args.get("list") != group.id:
            group = issue
        form = self._handle_form(record)
        if form is None:
            return redirect(url_for("run", id=record.id, list=request.args.get("list"), saved=1), 303)
        page = render_template(
            "run.html",
            entry=entry,
            record=record,
            further_fields=further_fields(record),
            steps=_steps_of(record),
            issue=issue,
            group=group,
            why_unfit=why_unfit(record),
            number=group.runs - group.position(row),
            older=group.neighbour(row, -1),
            newer=group.neighbour(row, 1),
            **form._asdict(),
        )
        return page, form.status

    def version(self) -> str:
        """Return the index's version, by which a page learns that there are new records."""
        return str(self._index.version)

    def _handle_form(self, record: CaptureRecord) -> Form | None:
        """Return the form to show with a run, or None once a posted one has been saved."""
        if request.method == "POST":
            if self._cases is None:
                abort(403, "To save cases, start the viewer with --cases DIR.")
            return _save_form(self._cases, record)
        if self._cases is None:
            return Form(Review())
        return _load_form(self._cases, record)

    def _group(self, issue_id: str) -> Group:
        if issue_id == self._index.all_runs.id:
            return self._index.all_runs
        if issue_id not in self._index.issues:
            abort(404, "This issue has no runs in the source. They may have expired or been deleted.")
        return self._index.issues[issue_id]

    def _has_case(self, record_id: str) -> bool:
        return self._cases is not None and (self._cases / file_name(record_id)).exists()


def _load_form(cases: Path, record: CaptureRecord) -> Form:
    """Return the form with what the run's case file says, or with the reason why that cannot be read."""
    try:
        case = read_case(cases, record.id)
    except (CaseError, OSError) as error:
        return Form(Review(), error=str(error))
    if case is None:
        return Form(Review())
    return Form(Review.of(case), case, case.version)


def _save_form(cases: Path, record: CaptureRecord) -> Form | None:
    """Save what was posted. If that is refused, return the form to show again, with the reviewer's text in it."""
    typed = Review(*(request.form.get(name, "").replace("\r\n", "\n").strip() for name in Review._fields))
    seen_version = request.form.get("version") or None
    try:
        changes = typed.changes_from(Review.of(read_case(cases, record.id)))
        save_case(cases, record, changes, seen_version)
    except CaseConflictError:
        # The form now carries the other person's version, so a second save is a knowing one.
        theirs = _load_form(cases, record)
        return theirs._replace(review=typed, theirs=theirs.review, status=HTTPStatus.CONFLICT)
    except (CaseError, OSError) as error:
        return Form(typed, version=seen_version, error=str(error), status=HTTPStatus.UNPROCESSABLE_ENTITY)
    return None


def _steps_of(record: CaptureRecord) -> list[Step]:
    """Put each tool call after the reply that asked for it. Without a conversation there are only the calls."""
    turns = record.conversation.turns if record.conversation else ()
    waiting: defaultdict[str, deque[int]] = defaultdict(deque)
    for position, call in enumerate(record.tool_calls):
        waiting[call.name].append(position)
    steps = []
    shown_calls = 0
    for number, turn in enumerate(turns, 1):
        is_answer = number == len(turns) and turn.text == record.output_text
        if turn.error_type or (turn.text and not is_answer):
            steps.append(Step(turn=turn))
        for asked in turn.tool_calls:
            if waiting[asked.name]:
                # Calls keep their order, so those that no reply asked for come along.
                end = max(shown_calls, waiting[asked.name].popleft() + 1)
                steps += map(Step, record.tool_calls[shown_calls:end])
                shown_calls = end
    return steps + list(map(Step, record.tool_calls[shown_calls:]))
