import json

import pytest
from opentelemetry.trace import Link, SpanContext, Status, StatusCode

from agent_capture.manual import invocation
from agent_capture.testing import InMemoryCapture

SECRET = 'the "café" code'


@pytest.fixture
def capture():
    with InMemoryCapture(redactor=lambda record: record) as capture:
        yield capture


@pytest.mark.parametrize(
    ("place", "put"),
    [
        ("name", lambda span: span.update_name(SECRET)),
        ("attribute 'k'", lambda span: span.set_attribute("k", ["a", SECRET])),
        ("attribute 'k'", lambda span: span.set_attribute("k", json.dumps([json.dumps(SECRET)]))),
        ("event name", lambda span: span.add_event(SECRET)),
        ("event 'exception', attribute", lambda span: span.record_exception(ValueError(SECRET))),
        ("status description", lambda span: span.set_status(Status(StatusCode.ERROR, SECRET))),
        ("link, attribute 'k'", lambda span: span.add_link(Link(SpanContext(1, 1, True)).context, {"k": SECRET})),
    ],
)
def test_a_leak_in_a_span_is_found_and_placed(place, put, capture):
    with capture.tracer_provider.get_tracer("web").start_as_current_span("GET /") as span:
        put(span)
    capture.assert_no_payload("something else")
    with pytest.raises(AssertionError, match=place):
        capture.assert_no_payload("something else", SECRET)


def test_a_leak_in_a_log_record_is_found(capture):
    capture.logger_provider.get_logger("app").emit(body={"nested": [SECRET.encode()]})
    with pytest.raises(AssertionError, match="body"):
        capture.assert_no_payload(SECRET)


def test_records_are_searched_unless_left_out(capture):
    with invocation("a", SECRET, tracer_provider=capture.tracer_provider):
        pass
    capture.assert_no_payload(SECRET, in_records=False)
    with pytest.raises(AssertionError, match=r"agent_capture\.record"):
        capture.assert_no_payload(SECRET)


def test_a_check_that_could_not_fail_is_refused(capture):
    with pytest.raises(AssertionError, match="no telemetry"):
        capture.assert_no_payload(SECRET)
    with pytest.raises(ValueError, match="texts"):
        capture.assert_no_payload()


def test_clearing_and_reading_after_the_end(capture):
    for name in ("first", "second"):
        capture.clear()
        with invocation(name, tracer_provider=capture.tracer_provider):
            pass
    capture.close()
    assert [record.agent_name for record in capture.records] == ["second"]
    assert len(capture.spans) == 1
