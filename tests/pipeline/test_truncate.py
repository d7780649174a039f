from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.sdk.resources import Resource
from opentelemetry.trace import NonRecordingSpan, SpanContext, set_span_in_context

from agent_capture import CaptureRecord, Limits, ToolActivity
from agent_capture.core.conversation import Conversation, Message, Turn
from agent_capture.core.record import RECORD_EVENT_NAME
from agent_capture.pipeline.truncate import log_form
from agent_capture.sdk.logs import LogRecord, ReadableLogRecord
from tests.redactors.samples import record
from tests.support.pipeline import encode_logs

IN_A_SPAN = set_span_in_context(NonRecordingSpan(SpanContext(1, 1, is_remote=False)))
HISTORY = tuple(Message(role, f"{number} " + "é" * 200) for number in range(20) for role in ("user", "assistant"))
CHAT = record("in", "out", conversation=Conversation("rules", HISTORY, (Turn("a", "bye"),)), history_length=20)


def cut(given, **limits):
    return CaptureRecord.from_log_body(log_form(given, Limits(**limits)).body)


def test_a_record_that_fits_is_left_alone():
    assert cut(CHAT) == CHAT and not log_form(CHAT, Limits()).cut


def test_the_oldest_history_goes_first_and_that_is_no_truncation():
    kept = cut(CHAT, max_record_bytes=5000)
    assert kept == replace(CHAT, conversation=replace(CHAT.conversation, history=HISTORY[-8:], history_cut=True))


def test_texts_are_cut_once_the_history_is_gone_and_the_conversation_stays_readable():
    long = replace(CHAT.conversation, documents=('"quoted" ' * 5000,))
    kept = cut(replace(CHAT, conversation=long), max_record_bytes=5000)
    assert (kept.truncated, kept.conversation.history_cut, kept.conversation.history) == (True, True, ())
    assert (kept.input_text, kept.conversation.turns) == ("in", long.turns)
    [document] = kept.conversation.documents
    assert len(document) > 2000 and document.endswith("…") and long.documents[0].startswith(document[:-1])


texts = st.builds(str.__mul__, st.sampled_from(["a", '"', "\0", "📦"]), st.sampled_from([0, 3, 300, 9000]))
counts = st.sampled_from([0, 1, 150])
calls = st.builds(ToolActivity, texts, st.lists(texts, max_size=2), texts, st.booleans(), st.none() | texts)
records = st.builds(
    lambda text, call, count, turns, name, content: record(
        text,
        tool_calls=(call,) * count,
        conversation=Conversation(text, HISTORY[:4], (Turn("a", text),) * turns),
        service=name,
        models=("m" * 40,) * turns,
        labels={f"key{number}": "v" * 128 for number in range(count)},
        signals=("tool_error", "tool_loop"),
        content=content,
    ),
    texts,
    calls,
    counts,
    counts,
    texts,
    st.sampled_from(["redacted", "omitted"]),
)


@given(records, st.sampled_from([1024, 3000, 40_000]))
def test_any_record_fits_and_its_size_is_not_underestimated(given, limit):
    form = log_form(given, Limits(max_record_bytes=limit), model_turns=3)
    log = LogRecord(timestamp=1, context=IN_A_SPAN, body=form.body, attributes=form.attributes)
    log.event_name = RECORD_EVENT_NAME
    [encoded] = encode_logs([ReadableLogRecord(log, Resource({}))]).resource_logs[0].scope_logs[0].log_records
    assert encoded.ByteSize() <= form.size <= limit
    assert CaptureRecord.from_log_body(form.body).id == given.id
