import json
import subprocess
import sys
from pathlib import Path

import agent_capture
from agent_capture import CaptureRecord
from tests.collector import clickhouse, output
from tests.collector.application import Application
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
