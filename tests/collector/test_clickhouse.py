import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from urllib.request import Request, urlopen

import agent_capture
from agent_capture import CaptureRecord
from tests.cli import samples
from tests.collector import clickhouse, output
from tests.collector.application import Application, log_exporter
from tests.collector.servers import CONFIGS, Collector, clean_environment


def command(*arguments):
    program = Path(sys.executable).with_name("agent-capture")
    return subprocess.run([program, *arguments], env=clean_environment(), check=True, stdout=subprocess.PIPE).stdout


def test_the_query_gives_each_record_once_and_whole(local, tmp_path):
    store = agent_capture.LocalCaptureStore(tmp_path / "store")
    with Application(local, store=store) as app:
        for result in ("plain text", '{"json": "in a string"}', [1, None, 2**70], "null", {"a": 'x"\\\n\t\0é🙂'}):
            app.run('A "question"\\ \n\t\0\u2028 </é🙂>', result=result, fail=result == "null")
        app.run("Cut", result="x" * 2**21)
        with agent_capture.invocation("no_tools", "Hello", tracer_provider=app.tracers):
            pass
        with agent_capture.invocation("no_arguments", tracer_provider=app.tracers), agent_capture.tool("ping"):
            pass
    local.stop()
    with Collector(tmp_path / "again", "local.yaml") as again:
        command("send", tmp_path / "store", "--endpoint", again.endpoints["http/protobuf"])
        again.stop()
    assert output.records(again.records_file) == app.records()

    with clickhouse.database(tmp_path / "clickhouse") as session:
        session.query("SYSTEM STOP MERGES agent_capture.records")
        for file in (local.records_file, local.records_file, again.records_file):
            clickhouse.insert(session, file)
        assert int(session.query("SELECT count() FROM agent_capture.records").bytes()) == 3 * 8
        originals = "SELECT countIf(mapContains(LogAttributes, 'agent_capture.duration_ms')) FROM agent_capture.records"
        assert int(session.query(f"{originals} FINAL").bytes()) == 8
        lines = session.query((CONFIGS / "clickhouse" / "read.sql").read_text()).bytes()

    assert [CaptureRecord.from_json(json.loads(line)) for line in lines.splitlines()] == app.records()
    (tmp_path / "records.jsonl").write_bytes(lines)
    assert command("list", "--json", tmp_path / "records.jsonl") == command("list", "--json", local.records_file)


def test_the_queries_give_the_commands_issues_and_feedback(local, tmp_path):
    """From two releases of a live application, through the Collector, to its file and to the table."""
    store = agent_capture.LocalCaptureStore(tmp_path / "store")
    settings = {"store": store, "rule": "suspicious", "hold": "1h", "pseudonym_key": "k" * 16, "conversation": True}

    def ask(app, user, error=None):
        with (
            suppress(KeyError),
            agent_capture.invocation("support", "Hi", user_id=user, tracer_provider=app.tracers) as run,
        ):
            run_id = agent_capture.current_run_id()
            if error:
                raise error
            run.set_output("Hello")
        return run_id

    for version in ("1.9", "1.10"):
        # With a record exporter, comments reach the Collector too.
        exporter = log_exporter(local, "http/protobuf")
        with Application(local, version=version, record_exporter=exporter, redactor="mask", **settings) as app:
            agent_capture.feedback(ask(app, "ann", KeyError()), good=False)
            ask(app, "ann", KeyError())
            ask(app, "ben")
            agent_capture.feedback(ask(app, version), good=False, comment='No "é"\\ ann@example.com')
            changed_mind = ask(app, "ben")
            agent_capture.feedback(changed_mind, good=False)
            agent_capture.feedback(changed_mind, good=True)
            with app.tracers.get_tracer("shop").start_as_current_span("POST /chat"):
                ask(app, "cleo")
                verdict = {"name": "user_feedback", "score.value": 0, "explanation": "RAW"}
                attributes = {f"gen_ai.evaluation.{key}": value for key, value in verdict.items()}
                app.loggers.get_logger("other").emit(event_name="gen_ai.evaluation.result", attributes=attributes)
    local.stop()
    assert "EMAIL_1" not in local.telemetry_file.read_text()

    issues = command("issues", "--json", store.directory)
    assert command("issues", "--json", local.records_file) == issues
    keys = ("issue", "runs", "users", "releases")
    expected = [tuple(json.loads(line)[key] for key in keys) for line in issues.splitlines()]
    assert sorted(row[1:] for row in expected) == [(4, 1, ["1.9", "1.10"]), (4, 3, ["1.9", "1.10"])]

    with clickhouse.database(tmp_path / "clickhouse") as session:
        for _ in range(2):
            clickhouse.insert(session, local.records_file)
        session.query("SET output_format_json_quote_64bit_integers = 0")
        rows = session.query((CONFIGS / "clickhouse" / "issues.sql").read_text(), "JSONEachRow").bytes()
        (tmp_path / "records.jsonl").write_bytes(
            session.query((CONFIGS / "clickhouse" / "read.sql").read_text()).bytes()
        )
    assert [tuple(json.loads(line)[key] for key in keys) for line in rows.splitlines()] == expected

    def records(source):
        listed = [json.loads(line) for line in command("list", "--json", source).splitlines()]
        for record in listed:
            feedback = record.pop("feedback", {})
            record["verdict"] = feedback.get("good"), feedback.get("comment")
        return sorted(listed, key=lambda record: record["id"])

    assert records(tmp_path / "records.jsonl") == records(local.records_file) == records(store.directory)
    assert (False, 'No "é"\\ <EMAIL_1>') in [record["verdict"] for record in records(store.directory)]


def test_another_librarys_words_are_not_routed_with_the_records(local):
    verdict = {"name": "user_feedback", "score.label": "bad", "explanation": "RAW"}
    attributes = {f"gen_ai.evaluation.{key}": value for key, value in verdict.items()}
    event = samples.log("RAW", attributes, span=1, eventName="gen_ai.evaluation.result")
    request = Request(f"{local.endpoints['http/protobuf']}/v1/logs", json.dumps(samples.logs(event)).encode())
    request.add_header("Content-Type", "application/json")
    urlopen(request).close()
    local.stop()
    assert "user_feedback" in local.records_file.read_text() and "RAW" not in local.records_file.read_text()
