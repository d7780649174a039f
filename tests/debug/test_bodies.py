"""Bodies in shapes that no provider documents."""

import json

from hypothesis import given
from hypothesis import strategies as st

from agent_capture.debug.console import request_lines, response_lines
from agent_capture.debug.exchange import Exchange, Outcome

KEYS = """choices candidates delta message messages content contents parts role type text input output response status
tool_calls function functionCall index id name user tool reasoning completed system content_block"""
WORDS = st.sampled_from(KEYS.split())
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=12,
)


@given(VALUES)
def test_any_json_is_shown_as_text(body):
    for lines in (request_lines(body), response_lines(body)):
        assert all(isinstance(label, str) and isinstance(text, str) for label, text in lines)


@given(st.lists(VALUES, max_size=3), st.sampled_from(["\n", "\r\n", "\r"]), st.integers(1, 40))
def test_a_stream_gives_its_events_however_it_is_chunked(others, newline, size):
    events = [{"choices": [{"delta": {"content": "é\u2028"}}]}, *others]
    lines = [f": ping\nevent: x\ndata: {json.dumps(event, ensure_ascii=False)}\n\n" for event in events]
    data = "".join(["\ufeff", *lines, "data:[DONE]"]).replace("\n", newline).encode()
    exchange = Exchange(b"{}", lambda: None)
    for start in range(0, len(data), size):
        exchange.add(data[start : start + size])
    exchange.end(exhausted=True)
    assert exchange.read()[:2] == (Outcome.COMPLETE, events)
