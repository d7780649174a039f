from agent_capture.guard.guard import Guard
from tests.support import runs
from tests.support.pipeline import Pipeline
from tests.support.runs import SECRET


def test_an_ai_log_record_loses_its_body_and_payload_attributes():
    pipeline = Pipeline()
    body = {"content": SECRET}
    attributes = {"gen_ai.system": "openai", "gen_ai.input.messages": SECRET, "unlisted": SECRET}
    pipeline.logger().emit(event_name="gen_ai.user.message", body=body, attributes=attributes)
    pipeline.logger().emit(event_name="gen_ai.choice", body=SECRET)
    pipeline.logger().emit(body=SECRET, attributes={"event.name": "gen_ai.choice"})
    pipeline.assert_no_leak(SECRET)
    first, *others = pipeline.logs()
    assert (first.event_name, dict(first.attributes)) == ("gen_ai.user.message", {"gen_ai.system": "openai"})
    assert len(others) == 2
    assert body == {"content": SECRET}


def test_what_the_application_logs_passes_untouched_inside_a_run():
    pipeline = Pipeline()
    with runs.agent(pipeline.tracer()):
        pipeline.logger().emit(body="looking up order 7", attributes={"order": 7})
    [entry] = pipeline.logs()
    assert (entry.body, dict(entry.attributes)) == ("looking up order 7", {"order": 7})


def test_an_error_inside_the_guard_gives_a_bare_log_record(monkeypatch):
    pipeline = Pipeline()
    monkeypatch.setattr(Guard, "edit_log", lambda *arguments: 1 / 0)
    pipeline.logger().emit(event_name="gen_ai.choice", body=SECRET, attributes={"gen_ai.prompt": SECRET})
    pipeline.assert_no_leak(SECRET)
    assert len(pipeline.logs()) == 1
    assert pipeline.stats().problems == {"guard_error": 1}
