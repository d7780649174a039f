import errno
import io
import json
import os
import stat
import subprocess
import sys
import threading

import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from agent_capture import DebugEvent
from agent_capture.debug import ConsoleDebugCapture, FileDebugCapture, LogDebugCapture
from agent_capture.debug.bodies import TRUNCATED_KEY
from agent_capture.otlp.client import connect
from agent_capture.sdk.logs import InMemoryLogRecordExporter, SimpleLogRecordProcessor, otlp_exporter_class
from tests.debug import model_server
from tests.debug.model_server import ModelServer
from tests.debug.support import App, execution_of
from tests.support.receivers import PROTOCOLS, HttpReceiver, attributes, receiver


def run_once(app, name="support", prompt="RAW-QUESTION"):
    with app.agent(name) as span:
        app.turn(prompt, "RAW-ANSWER")
    assert app.records()[-1].status == "completed"
    return execution_of(span)


def test_files_are_one_folder_for_each_run_and_the_owners_alone(tmp_path):
    directory = tmp_path / "debug"
    folder = directory / run_once(App(FileDebugCapture(directory)), name="../x")
    files = [folder / name for name in ("index.jsonl", "turn-1-request.json", "turn-1-response.json")]
    assert sorted(tmp_path.rglob("*")) == [directory, folder, *files]
    assert [stat.S_IMODE(path.stat().st_mode) for path in (directory, folder, *files)] == [0o700] * 2 + [0o600] * 3
    index, request, response = (json.loads(path.read_text()) for path in files)
    assert "RAW-QUESTION" in str(request) and "RAW-ANSWER" in str(response)
    assert index == {"turn": 1, "section": "../x", "source": "span", "finishReason": "stop", "reasoningContent": None}


@pytest.mark.parametrize("execution", ["../x", "..", "", "a/b", "a\0", "x" * 500, "\ud800"])
def test_any_execution_stays_inside_the_directory(tmp_path, execution):
    sink = FileDebugCapture(tmp_path / "debug")
    sink.on_event(execution, "", 1, DebugEvent.request({"n": float("nan"), "text": "\ud800"}))
    assert sink.force_flush()
    [file] = tmp_path.rglob("*.json")
    assert file.parent.parent == tmp_path / "debug" and json.loads(file.read_text())["text"] == "\ufffd"


def test_a_full_disk_is_counted_and_leaves_no_torn_file(tmp_path, monkeypatch, caplog):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "full")

    app = App(FileDebugCapture(tmp_path))
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", full)
        run_once(app)
    assert app.problems() == {"debug_write_failed": 2} and os.strerror(errno.ENOSPC) in caplog.text
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
    assert (tmp_path / run_once(app) / "turn-1-response.json").exists()


def test_a_stuck_sink_costs_bounded_memory_and_no_record():
    class Stuck(InMemoryLogRecordExporter):
        def export(self, batch):
            entered.set()
            release.wait(20)
            return super().export(batch)

    entered, release, exporter = threading.Event(), threading.Event(), Stuck()
    app = App(LogDebugCapture(exporter, max_queue_bytes=50_000))
    app.turn()
    assert entered.wait(20)
    with app.agent():
        for _ in range(20):
            app.turn("x" * 10_000)
    assert app.processor.force_flush(50) is False
    release.set()
    dropped = app.problems()["debug_queue_full"]
    assert dropped >= 16 and dropped + len(exporter.get_finished_logs()) == 42
    assert len(app.records()) == 1


def test_an_endpoint_that_refuses_is_counted():
    with HttpReceiver(status=400) as backend:
        app = App(connect(backend.endpoint))
        run_once(app)
        assert app.problems() == {"debug_export_failed": 2}


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_raw_content_reaches_only_the_debug_receiver_and_no_normal_header_does(protocol, monkeypatch):
    with receiver() as normal, receiver(protocol) as debug:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", normal.endpoint)
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "authorization=NORMAL-KEY")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_LOGS_HEADERS", "x-logs=NORMAL-KEY")
        for name, value in {"EXPORTER": "otlp", "ENDPOINT": debug.endpoint, "PROTOCOL": protocol}.items():
            monkeypatch.setenv(f"OTEL_AGENT_CAPTURE_DEBUG_{name}", value)
        app = App(from_environment=True)
        app.tracer_provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter()))
        app.logger_provider.add_log_record_processor(SimpleLogRecordProcessor(otlp_exporter_class("http/protobuf")()))
        execution = run_once(app)
        app.close()
    assert len(normal.spans()) == 2 and len(normal.records()) == 1 and b"RAW-" not in normal.raw()
    assert all("NORMAL-KEY" in str(request.headers) for request in normal.requests)
    assert not any("NORMAL-KEY" in str(request.headers) for request in debug.requests)
    request, response = debug.logs()
    assert (request.event_name, response.event_name) == ("agent_capture.debug.request", "agent_capture.debug.response")
    assert "RAW-QUESTION" in str(json.loads(request.body.string_value))
    assert f"{response.trace_id.hex()}-{response.span_id.hex()}" == execution
    assert attributes(response.attributes) == {
        "gen_ai.agent.name": "support",
        "agent_capture.debug.execution": execution,
        "agent_capture.debug.turn_index": 1,
        "agent_capture.debug.source": "span",
        "agent_capture.debug.finish_reason": "stop",
    }


def test_large_turns_fit_a_grpc_receiver():
    with receiver("grpc") as backend:
        sink = LogDebugCapture(connect(backend.endpoint, "grpc"))
        for index, size in enumerate([1_400_000, 1_400_000, 5_000_000], 1):
            sink.on_event("run", "", index, DebugEvent.response({"text": '"' * size}, "stop", "é" * size))
        assert sink.force_flush()
    assert [TRUNCATED_KEY in json.loads(log.body.string_value) for log in backend.logs()] == [False, False, True]


def printed(*events, section="support", **options):
    out = io.StringIO()
    sink = ConsoleDebugCapture(out, **options)
    for position, event in enumerate(events):
        sink.on_event("run", section, position // 2 + 1, event)
    assert sink.force_flush()
    return out.getvalue()


def test_the_console_shows_a_conversation_without_repeating_it():
    first = {"model": "m", "tools": [{"function": {"name": "lookup"}}]}
    first["messages"] = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Where\nis A1?"}]
    _, stream = model_server.chat(first, "", "1")
    call = {"function": {"name": "lookup", "arguments": "{}"}}
    second = {**first, "messages": [*first["messages"], {"role": "assistant", "content": None, "tool_calls": [call]}]}
    second["messages"].append({"role": "tool", "content": "shipped"})
    whole, _ = model_server.chat(second, "On its way.", "2")
    events = [DebugEvent.request(first, "wire"), DebugEvent.response(stream, "tool_calls", None, "wire")]
    events += [DebugEvent.request(second, "wire"), DebugEvent.response(whole, "stop", "Hm.", "wire")]
    assert printed(*events).splitlines() == [
        "",
        "turn 1  support  run  (wire)",
        "  system     Be brief.",
        "  user       Where",
        "             is A1?",
        '  call       lookup {"order_id": "A1"}',
        "  finish     tool_calls",
        "",
        "turn 2  support  run  (wire)",
        "  ...        the previous request's messages",
        "  call       lookup {}",
        "  tool       shipped",
        "  reasoning  Hm.",
        "  assistant  On its way.",
        "  finish     stop",
    ]


@pytest.mark.parametrize(
    ("write", "request_body"),
    [
        (model_server.responses, {"instructions": "S", "input": "Q"}),
        (model_server.anthropic, {"system": "S", "messages": [{"role": "user", "content": [{"text": "Q"}]}]}),
        (
            model_server.gemini,
            {"systemInstruction": {"parts": [{"text": "S"}]}, "contents": [{"parts": [{"text": "Q"}]}]},
        ),
    ],
)
def test_the_console_reads_each_wire_format(write, request_body):
    for body in write({"model": "m"}, "the answer", "1"):
        text = printed(DebugEvent.request(request_body), DebugEvent.response(body))
        assert text.splitlines()[2:] == ["  system     S", "  user       Q", "  assistant  the answer"]


def test_the_console_keeps_text_as_text_and_shortens_it():
    body = {"messages": [{"role": "\x1b[2J", "content": "[red]\x1b]0;x\x07" + "y" * 100}]}
    text = printed(DebugEvent.request(body), section="a\nb\x1b", max_characters=20)
    assert "\x1b" not in text and "a\\nb" in text and "[red]" in text and "(111 characters in all)" in text


def test_sinks_ignore_unknown_kinds_of_event():
    assert printed(DebugEvent()) == ""


@pytest.mark.parametrize(
    ("build", "named"),
    [
        (lambda: FileDebugCapture(""), "directory"),
        (lambda: FileDebugCapture(None), "directory"),
        (lambda: LogDebugCapture(InMemoryLogRecordExporter), "exporter"),
        (lambda: ConsoleDebugCapture("out.txt"), "out"),
        (lambda: ConsoleDebugCapture(max_characters=0), "max_characters"),
        (lambda: ConsoleDebugCapture(max_queue_bytes=0), "max_queue_bytes"),
    ],
)
def test_a_bad_argument_is_named(build, named):
    with pytest.raises((TypeError, ValueError), match=named):
        build()


def test_the_thread_ends_with_the_processor(tmp_path):
    before = set(threading.enumerate())
    with App(FileDebugCapture(tmp_path)) as app:
        app.turn()
        [thread] = [each for each in set(threading.enumerate()) - before if each.name == "agent-capture-debug"]
    thread.join(20)
    assert not thread.is_alive() and len(list(tmp_path.rglob("turn-*"))) == 2


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_each_turn_is_written_once_across_a_fork_and_a_plain_exit(tmp_path):
    script = """
import os, sys
from agent_capture.debug import FileDebugCapture
from tests.debug.support import App

app = App(FileDebugCapture(sys.argv[1]))
app.turn("before")
child = os.fork()
app.turn("after")
if child:
    os.waitpid(child, 0)
"""
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True, timeout=60)
    assert [len(index.read_text().splitlines()) for index in tmp_path.rglob("index.jsonl")] == [1, 1, 1]


def test_the_warning_names_an_endpoints_host_and_no_more(monkeypatch, caplog):
    monkeypatch.setenv("OTEL_AGENT_CAPTURE_DEBUG_EXPORTER", "otlp")
    with ModelServer() as server:
        monkeypatch.setenv("OTEL_AGENT_CAPTURE_DEBUG_ENDPOINT", server.url.replace("//", "//me:SECRET@") + "/SECRET")
        App(from_environment=True).close()
    assert f"go to OTLP at 127.0.0.1:{server.server_port}" in caplog.text and "SECRET" not in caplog.text
