"""`feedback()`, `current_run_id()` and `hold` in a live set-up."""

import asyncio
import json
import subprocess
import sys
import threading

import pytest

import agent_capture
from agent_capture import Limits, LocalCaptureStore, current_run_id, feedback
from agent_capture.sdk.logs import InMemoryLogRecordExporter
from agent_capture.testing import InMemoryCapture
from tests.support.pipeline import Pipeline

EVENT = "gen_ai.evaluation.result"
COMMENT = "Wrong! Write to ann@example.com"


@pytest.fixture
def store(tmp_path):
    return LocalCaptureStore(tmp_path / "store")


def holding(store, **settings):
    return Pipeline(**{"rule": "suspicious", "hold": "1h", "redactor": "mask", "store": store, **settings})


def answer(pipeline, question="I am ann@example.com"):
    with agent_capture.invocation("support", question, tracer_provider=pipeline.tracer_provider) as run:
        run.set_output("Hello")
        return current_run_id()


def on_disk(store):
    return "".join(path.read_text() for path in store.directory.rglob("*.jsonl"))


def notes(store):
    return [json.loads(line) for path in store.directory.glob("feedback/*") for line in path.read_text().splitlines()]


def test_a_thumbs_down_makes_a_held_run_a_record(store):
    pipeline = holding(store)
    disliked, liked = answer(pipeline), answer(pipeline)
    assert pipeline.records() == [] and "<EMAIL_1>" in on_disk(store)
    feedback(disliked, good=False, comment=COMMENT)
    feedback(liked, good=True)

    [record] = pipeline.records()
    assert (record.invocation_id, record.reasons, record.input_text) == (disliked, ("feedback",), "I am <EMAIL_1>")
    assert asyncio.run(store.list()) == [record]
    assert [note.get("comment") for note in notes(store)] == ["Wrong! Write to <EMAIL_1>", None]
    assert "ann@example.com" not in on_disk(store) and not pipeline.stats().problems
    pipeline.assert_no_leak("Wrong!", "ann@example.com")

    logs = [*pipeline.record_logs(), *pipeline.logs()]
    assert [f"{log.trace_id:032x}-{log.span_id:016x}" for log in logs] == [disliked, disliked, liked]
    scores = [
        (
            log.event_name,
            *(log.attributes[f"gen_ai.evaluation.{key}"] for key in ("name", "score.label", "score.value")),
        )
        for log in pipeline.logs()
    ]
    assert scores == [(EVENT, "user_feedback", "bad", 0), (EVENT, "user_feedback", "good", 1)]


def test_outside_a_run_the_id_is_the_traces_and_feedback_may_come_first(store):
    pipeline = holding(store)
    assert current_run_id() is None
    with pipeline.tracer().start_as_current_span("POST /chat") as request:
        assert current_run_id() == f"{request.get_span_context().trace_id:032x}"
        feedback(current_run_id(), good=False)
        run_ids = [answer(pipeline), answer(pipeline)]
    answer(pipeline)
    assert [record.invocation_id for record in pipeline.records()] == run_ids
    assert not pipeline.stats().problems


def test_another_librarys_event_counts_without_its_explanation(store):
    pipeline = holding(store)
    attributes = {"name": "user_feedback", "score.value": 0, "explanation": COMMENT}
    with pipeline.tracer().start_as_current_span("POST /chat"):
        run_id = answer(pipeline)
        pipeline.logger("other").emit(
            event_name=EVENT, attributes={f"gen_ai.evaluation.{k}": v for k, v in attributes.items()}
        )
    assert [record.invocation_id for record in pipeline.records()] == [run_id]
    assert len(pipeline.logs()) == len(notes(store)) == 1 and "Wrong" not in on_disk(store)


def test_a_record_exporter_gets_the_comment_and_the_applications_logs_only_the_event():
    records = InMemoryLogRecordExporter()
    pipeline = Pipeline(record_exporter=records, redactor="mask")
    feedback(answer(pipeline), good=False, comment=COMMENT)
    pipeline.assert_no_leak("Wrong!")
    assert [log.event_name for log in pipeline.logs()] == [EVENT]
    _, note = (item.log_record for item in records.get_finished_logs())
    assert (note.event_name, note.body) == ("agent_capture.feedback", "Wrong! Write to <EMAIL_1>")


def test_with_no_store_or_exporter_a_comment_is_counted_and_stays_out_of_the_logs():
    pipeline = Pipeline(redactor="mask")
    feedback(answer(pipeline), good=False, comment=COMMENT)
    pipeline.assert_no_leak("Wrong!")
    assert (pipeline.stats().problems, len(pipeline.records())) == ({"comment_dropped": 1}, 1)


def test_feedback_is_no_record_of_an_in_memory_capture():
    with InMemoryCapture(redactor="mask") as capture:
        feedback(answer(capture), good=False, comment=COMMENT)
        assert [record.agent_name for record in capture.records] == ["support"]


def raising(record):
    raise ValueError(record.input_text)


@pytest.mark.parametrize(
    ("redactor", "comment", "problems"),
    [
        (None, COMMENT, {}),
        (raising, COMMENT, {"comment_dropped": 1}),
        ("keep_all", COMMENT * 5000, {"comment_dropped": 1}),
        ("keep_all", {"text": COMMENT}, {"comment_dropped": 1}),
    ],
    ids=["no redactor", "redactor fails", "too long", "no text"],
)
def test_a_comment_that_cannot_pass_a_redactor_is_left_out_and_the_verdict_stays(store, redactor, comment, problems):
    pipeline = Pipeline(store=store, redactor=redactor)
    feedback("ab" * 16, good=True, comment=comment)
    assert pipeline.stats().problems == problems
    assert [set(note) for note in notes(store)] == [{"runId", "good", "time"}]


def test_a_redactor_that_hangs_blocks_neither_the_caller_nor_the_verdict(store):
    released = threading.Event()
    pipeline = Pipeline(store=store, redactor=lambda _: released.wait(), limits=Limits(call_timeout_seconds=0.5))
    feedback("ab" * 16, good=True, comment=COMMENT)
    try:
        assert pipeline.stats().problems["redactor_timeout"] == 1
        assert len(notes(store)) == 1 and "Wrong" not in on_disk(store)
    finally:
        released.set()


def test_bad_input_never_raises_and_is_counted(store):
    pipeline = holding(store)
    for run_id in (None, "", 7, "../../x", "0" * 32, "ab" * 16 + "-1", object()):
        feedback(run_id, good=False)
    feedback("ab" * 16, good="false")
    feedback("AB" * 16, good=False)
    assert pipeline.stats().problems == {"feedback_invalid": 8, "feedback_unmatched": 1}
    pipeline.close()
    feedback("ab" * 16, good=False)
    assert pipeline.processor.stats.problems["feedback_backlog"] == 1


def test_a_store_that_cannot_be_written_is_counted_and_the_event_still_leaves(store):
    store.directory.mkdir()
    for part in ("held", "feedback"):
        (store.directory / part).write_text("a file is in the way")
    pipeline = holding(store)
    feedback(answer(pipeline), good=False)
    assert pipeline.stats().problems.keys() >= {"hold_error", "feedback_not_stored"}
    assert len(pipeline.logs()) == 1


def test_a_process_that_only_gives_feedback_promotes_the_run_before_it_exits(store):
    pipeline = holding(store)
    run_id = answer(pipeline)
    pipeline.close()
    code = "import sys, agent_capture as c; c.install(store=c.LocalCaptureStore(sys.argv[1])); c.feedback(sys.argv[2])"
    done = subprocess.run([sys.executable, "-c", code, store.directory, run_id], capture_output=True, text=True)
    assert [record.invocation_id for record in asyncio.run(store.list())] == [run_id], done.stderr


def test_a_run_whose_promotion_was_killed_is_promoted_by_the_next_process(store):
    pipeline = holding(store)
    disliked, _ = answer(pipeline), answer(pipeline)
    pipeline.close()
    code = """
import os, signal, sys, agent_capture as c
class Dying(c.LocalCaptureStore):
    async def append(self, record):
        os.kill(os.getpid(), signal.SIGKILL)
c.install(store=Dying(sys.argv[1]))
c.feedback(sys.argv[2], good=False)
"""
    assert subprocess.run([sys.executable, "-c", code, store.directory, disliked]).returncode == -9
    assert asyncio.run(store.list()) == []
    restarted = holding(store)
    answer(restarted)
    assert [record.invocation_id for record in restarted.records()] == [disliked]
    assert asyncio.run(store.list()) == restarted.records()


def test_with_no_set_up_the_event_goes_to_the_global_provider():
    code = """
from opentelemetry._logs import set_logger_provider
import agent_capture
from agent_capture.sdk import logs
provider, exporter = logs.LoggerProvider(), logs.InMemoryLogRecordExporter()
provider.add_log_record_processor(logs.SimpleLogRecordProcessor(exporter))
set_logger_provider(provider)
agent_capture.feedback("ab" * 16, good=True, comment="raw")
[log] = [item.log_record for item in exporter.get_finished_logs()]
print(f"{log.trace_id:x}", log.span_id, log.event_name, log.body)
"""
    done = subprocess.run([sys.executable, "-W", "ignore", "-c", code], capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr) == (["ab" * 16, "0", EVENT, "None"], "")
