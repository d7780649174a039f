import dataclasses
import io
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len
from rich.console import Console

from agent_capture import CaptureRecord, ToolActivity
from agent_capture.console import ConsoleRecordExporter
from agent_capture.record_view import RecordView
from agent_capture.sdk import logs
from agent_capture.terminal import one_line, printable

CALLS = (ToolActivity("search", {"q": "tea"}, ["green"]), ToolActivity("buy", {}, "sold out", error=True))
RECORD = CaptureRecord(
    "0" * 32,
    "2030-01-02T03:04:05.678Z",
    "shop",
    "t-s",
    ("rule",),
    "completed",
    "Tea?",
    "None\nleft",
    CALLS,
    None,
    "redacted",
)
FIGURES = {
    "agent_capture.duration_ms": 1234.5,
    "agent_capture.model_turns": 2,
    "gen_ai.usage.input_tokens": 30,
    "gen_ai.usage.output_tokens": 4,
}


def exported(out=None, **log):
    out = out or io.StringIO()
    provider = logs.private_logger_provider(shutdown_on_exit=False)
    provider.add_log_record_processor(logs.SimpleLogRecordProcessor(ConsoleRecordExporter(out)))
    provider.get_logger("test").emit(**log)
    out.seek(0)
    return out.read()


def printed(record, out=None, attributes=None):
    return exported(out, event_name="agent_capture.record", body=record.to_log_body(), attributes=attributes)


@pytest.fixture(autouse=True)
def no_forced_colour(monkeypatch):
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize("duration", [10**400, float("nan"), -1], ids=["huge", "nan", "negative"])
def test_a_duration_that_cannot_be_is_left_out(duration):
    out = io.StringIO()
    Console(file=out).print(RecordView(RECORD, {"agent_capture.duration_ms": duration}))
    assert out.getvalue().splitlines()[0] == "completed  shop"


def test_a_record_is_one_plain_block():
    assert printed(RECORD, attributes=FIGURES).splitlines() == [
        "completed  shop  1.2 s  2 turns  tokens 30 in, 4 out",
        "  run     t-s",
        "  kept    2030-01-02 03:04:05 UTC, by rule, with content",
        "  input   Tea?",
        '  tools   ├─ search {"q":"tea"}',
        '          │  -> ["green"]',
        "          └─ buy (error) {}",
        "             -> sold out",
        "  output  None",
        "          left",
        "",
    ]


def test_a_record_that_is_not_redacted_shows_no_content():
    console = Console(file=io.StringIO())
    console.print(RecordView(dataclasses.replace(RECORD, content="omitted")))
    text = console.file.getvalue()
    assert "structure only" in text and "search" in text
    assert not any(word in text for word in ("tea", "Tea", "green", "sold", "left"))


def test_text_stays_text():
    nasty = "\x1b]0;title\x07[bold]x[/] :smile: \u202e\r\x9b"
    names = {"agent_name": f"a\nfailed {nasty}", "status": nasty, "invocation_id": nasty, "captured_at": nasty}
    text = printed(dataclasses.replace(RECORD, input_text=nasty, tool_calls=(ToolActivity(nasty, [nasty]),), **names))
    assert "\\x1b]0;title\\x07[bold]x[/] :smile: \\u202e\\r\\x9b" in text
    assert all(line.isprintable() and not line.startswith("failed") for line in text.split("\n"))


def test_a_long_text_is_cut_and_says_so():
    assert f"{'x' * 400}... (99,600 more characters)\n" in printed(
        dataclasses.replace(RECORD, input_text="x" * 100_000)
    )


def test_a_terminal_folds_long_lines_under_their_label():
    console = Console(file=io.StringIO(), width=40, force_terminal=True, color_system=None)
    console.print(RecordView(dataclasses.replace(RECORD, input_text="茶" * 50), max_characters=None))
    lines = console.file.getvalue().splitlines()
    assert max(map(cell_len, lines)) <= 40
    assert [line.count("茶") for line in lines if "茶" in line] == [15, 15, 15, 5]


def test_a_stream_that_is_not_utf8():
    text = printed(dataclasses.replace(RECORD, input_text="茶"), io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert "\\u8336" in text and "`- buy" in text


def test_another_log_record_is_one_line():
    assert exported(severity_text="WARN", body="disk\nfull \x1b[2J") == "WARN disk\\nfull \\x1b[2J\n"
    assert exported(event_name="click", body={"x": 1}) == 'click {"x":1}\n'
    assert "cannot be read" in exported(event_name="agent_capture.record", body="not a record")


@settings(derandomize=True, max_examples=50, database=None)
@given(st.text(st.characters(max_codepoint=0x2100) | st.sampled_from("\x1b\u202e\u2066\udc00\n")))
def test_printable_leaves_no_control(text):
    shown = one_line(text)
    assert not {unicodedata.category(character) for character in shown} & {"Cc", "Cs", "Zl", "Zp"}
    assert not {unicodedata.bidirectional(character) for character in shown} & {"RLO", "LRO", "RLE", "LRI", "RLI"}


def test_printable_keeps_ordinary_text():
    assert printable("naïve\t茶 👩‍💻 שלום\r\nend") == "naïve\t茶 👩‍💻 שלום\nend"


@given(st.text(" \t\n\raé", max_size=12), st.sampled_from(["utf-8", "ascii"]))
def test_a_pipe_gets_what_rich_would_print_there(text, encoding):
    view = RecordView(dataclasses.replace(RECORD, input_text=text, tool_calls=(ToolActivity("find", text, text),)))
    console = Console(file=io.TextIOWrapper(io.BytesIO(), encoding), soft_wrap=True)
    with console.capture() as capture:
        console.print(view)
    assert view.plain(ascii_only=encoding == "ascii") == capture.get()
