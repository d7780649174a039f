"""Held runs and feedback. Each `Hold` stands for one process."""

import asyncio
import stat
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone

import pytest

from agent_capture import CaptureRecord, LocalCaptureStore
from agent_capture.core.feedback import Feedback, read_feedback
from agent_capture.pipeline.hold import Hold

HOUR, MEGABYTE = 3600, 1 << 20
NOON = datetime(2027, 1, 10, 12, tzinfo=timezone.utc)


def run_id(trace, span=1):
    return f"{trace:032x}-{span:016x}"


def run(trace, span=1, text="Hello"):
    name = run_id(trace, span)
    return CaptureRecord(name, NOON.isoformat(), "a", name, ("feedback",), "completed", text, "", content="redacted")


def bad(name, minute=0, **fields):
    return Feedback(name, False, NOON + timedelta(minutes=minute), **fields)


def good(name, minute=0):
    return Feedback(name, True, NOON + timedelta(minutes=minute))


@pytest.fixture
def problems():
    return Counter()


class Process(Hold):
    """Returns the runs that it promotes."""

    def add_run(self, *arguments):
        kept = []
        super().add_run(*arguments, kept.append)
        return kept

    def add_feedback(self, feedback, **options):
        kept = []
        super().add_feedback(feedback, kept.append, **options)
        return kept


@pytest.fixture
def process(tmp_path, problems):
    return lambda: Process(tmp_path / "store", lambda reason, detail, count: problems.update({reason: count}))


def held_bytes(tmp_path):
    return b"".join(path.read_bytes() for path in (tmp_path / "store" / "held").iterdir())


def test_bad_feedback_from_another_process_promotes_that_run_once(process, problems, tmp_path):
    first, second = process(), process()
    for each in (run(1, 1, "disliked"), run(1, 2), run(2)):
        assert first.add_run(each, HOUR, MEGABYTE) == []
    assert second.add_feedback(good(run_id(2))) == []
    assert second.add_feedback(bad(run_id(1, 1))) == [run(1, 1, "disliked")]
    assert not problems and b"disliked" not in held_bytes(tmp_path)
    assert first.add_feedback(bad(run_id(1, 1), 1)) == []
    modes = {stat.S_IMODE(path.stat().st_mode) for path in (tmp_path / "store").rglob("*")}
    assert modes == {0o600, 0o700}


def test_a_trace_id_means_all_its_runs_even_later_ones(process):
    hold = process()
    hold.add_run(run(1, 1), HOUR, MEGABYTE)
    hold.add_run(run(1, 2), HOUR, MEGABYTE)
    assert hold.add_feedback(bad(f"{1:032x}")) == [run(1, 1), run(1, 2)]
    assert hold.add_run(run(1, 3), HOUR, MEGABYTE) == [run(1, 3)]


@pytest.mark.parametrize(("good_at", "promoted"), [(-1, True), (1, False)])
def test_feedback_may_come_first_and_the_latest_wins(process, good_at, promoted):
    process().add_feedback(bad(run_id(1)))
    process().add_feedback(good(run_id(1), good_at))
    assert bool(process().add_run(run(1), HOUR, MEGABYTE)) == promoted


def test_another_librarys_event_means_its_run_or_else_its_trace(process):
    hold = process()
    for each in (run(1, 1), run(1, 2), run(2, 1), run(2, 2)):
        hold.add_run(each, HOUR, MEGABYTE)
    assert hold.add_feedback(bad(run_id(1, 2), any_span=True)) == [run(1, 2)]
    assert process().add_run(run(1, 3), HOUR, MEGABYTE) == []
    assert hold.add_feedback(bad(run_id(2, 9), any_span=True)) == [run(2, 1), run(2, 2)]


def test_racing_processes_promote_each_run_exactly_once(process):
    holder, voters = process(), [process(), process()]
    with ThreadPoolExecutor(3) as pool:
        jobs = [pool.submit(lambda: [holder.add_run(run(n), HOUR, MEGABYTE) for n in range(1, 41)])]
        jobs += [pool.submit(lambda v=v: [v.add_feedback(bad(run_id(n))) for n in range(1, 41)]) for v in voters]
    promoted = [record.id for job in jobs for records in job.result() for record in records]
    assert sorted(promoted) == [run_id(n) for n in range(1, 41)]


def test_an_expired_run_is_never_promoted_and_is_deleted(process, problems, tmp_path, monkeypatch):
    hold, start = process(), time.time()
    hold.add_run(run(1), HOUR, MEGABYTE)
    monkeypatch.setattr(time, "time", lambda: start + HOUR + 30)
    assert hold.add_feedback(bad(run_id(1))) == []
    assert problems == {"feedback_expired": 1}
    monkeypatch.setattr(time, "time", lambda: start + HOUR + 120)
    asyncio.run(LocalCaptureStore(tmp_path / "store").start())
    assert held_bytes(tmp_path) == b""


def test_past_the_limit_the_oldest_runs_go_and_are_counted(process, problems, tmp_path):
    holds = [process(), process()]
    for number in range(1, 201):
        holds[number % 2].add_run(run(number, text="x" * 500), HOUR, 20_000)
        assert len(held_bytes(tmp_path)) <= 20_000
    assert problems["hold_full"] == 200 - held_bytes(tmp_path).count(b"\n") < 185
    assert holds[0].add_feedback(bad(run_id(190))) and not holds[0].add_feedback(bad(run_id(1)))


def test_only_feedback_that_finds_neither_run_nor_record_is_a_problem(process, problems, tmp_path):
    asyncio.run(LocalCaptureStore(tmp_path / "store").append(run(1)))
    process().add_feedback(bad(run_id(1)))
    process().add_feedback(bad(run_id(2)), is_early=True)
    assert not problems
    process().add_feedback(bad(run_id(3)))
    assert problems == {"feedback_unmatched": 1}


def test_a_store_that_cannot_be_written_is_counted_and_a_disliked_run_still_leaves(process, problems, tmp_path):
    (tmp_path / "store").write_text("a file is in the way")
    hold = process()
    assert hold.add_feedback(bad(run_id(1)), is_early=True) == []
    assert hold.add_run(run(1), HOUR, MEGABYTE) == [run(1)]
    assert problems == {"feedback_not_stored": 1, "hold_error": 1}


@pytest.mark.parametrize(
    ("attributes", "verdict"),
    [
        ({"score.label": "bad"}, False),
        ({"score.label": "Good", "score.value": 0}, True),
        ({"score.label": "thumbs_down", "score.value": 0.0}, False),
        ({"score.value": 1}, True),
        ({"score.value": 0.5}, None),
        ({"score.value": [0]}, None),
        ({"name": "relevance", "score.label": "bad"}, None),
    ],
)
def test_an_evaluation_event_is_read_without_its_text(attributes, verdict):
    attributes = {f"gen_ai.evaluation.{key}": value for key, value in ({"name": "user_feedback"} | attributes).items()}
    event = {"scope": "js", "event_name": "gen_ai.evaluation.result", "attributes": attributes, "body": "raw"}
    time_ns = int(NOON.timestamp()) * 10**9
    feedback = read_feedback(**event, trace_id=f"{1:032x}", span_id=f"{1:016x}", time_ns=time_ns)
    assert feedback == (None if verdict is None else Feedback(run_id(1), verdict, NOON, any_span=True))
    assert read_feedback(**event, trace_id="", span_id="", time_ns=time_ns) is None
