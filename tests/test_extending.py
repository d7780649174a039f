"""A new framework, setting or record field is an edit to one file. Each test makes it in a copy of the package."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import agent_capture
from tests.cli.samples import run, write

ACME_READER = """
from agent_capture.readers.vocabularies.genai import GenAIReader
class AcmeReader(GenAIReader):
    scopes = ("acme",)
"""
ONE_RUN = """
import json
from agent_capture.testing import InMemoryCapture
question = json.dumps([{"role": "user", "parts": [{"type": "text", "content": "Write to jo@example.org"}]}])
with InMemoryCapture(redactor="mask") as capture:
    attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.input.messages": question}
    capture.tracer_provider.get_tracer("test").start_span("invoke_agent", attributes=attributes).end()
    print(json.dumps(capture.records[0].to_json()))
"""
RUN_PAGE = """
from pathlib import Path
from agent_capture.viewer import create_app
from agent_capture.viewer.index import Index
print(create_app(Index(Path("store")), None, "t").test_client().get(f"/run?id={1:032x}&token=t").text)
"""


@pytest.fixture
def package(tmp_path):
    return shutil.copytree(Path(agent_capture.__file__).parent, tmp_path / "agent_capture")


def insert_before(path, anchor, line):
    source = path.read_text()
    assert source.count(anchor) == 1
    path.write_text(source.replace(anchor, f"{line}\n    {anchor}"))


def python(package, *arguments, **variables):
    """Run Python beside the copy, so that it imports that."""
    command = [sys.executable, *arguments]
    return subprocess.check_output(command, cwd=package.parent, env=os.environ | variables, encoding="utf-8")


def test_a_new_file_among_the_frameworks_is_a_built_in_reader(package):
    frameworks = package / "readers/frameworks"
    (frameworks / "acme.py").write_text(ACME_READER)
    python(package, Path(__file__).parents[1] / "scripts/list_readers.py", frameworks)
    code = "from agent_capture.readers.registry import registered; print(type(registered().scope_reader('acme.bots')))"
    assert "acme.AcmeReader" in python(package, "-c", code)


def test_a_new_setting_is_a_keyword_a_variable_and_a_flag(package):
    line = 'spin: float = _setting(0.0, values.RATE, "How fast.", commands=("replay",))'
    insert_before(package / "settings/table.py", "limits: Limits = ", line)
    code = "import agent_capture; print(agent_capture.install(spin=0.5).engine.settings.spin)"
    assert python(package, "-c", code) == "0.5\n"
    rows = python(package, "-m", "agent_capture", "doctor", "--json", OTEL_AGENT_CAPTURE_SPIN=".25")
    assert '"name":"OTEL_AGENT_CAPTURE_SPIN","value":"0.25"' in rows
    assert "How fast." in python(package, "-m", "agent_capture", "replay", "--help")


def test_a_new_record_field_gets_its_value_from_its_source(package):
    for line in (
        "span_count: int | None = structure(INTEGER, None, source=lambda event: len(event.steps))",
        "queue: str | None = structure(TEXT, None, source=lambda event: event.input_text)",
        "lane: str | None = structure(TEXT, None, source=lambda event: event.input_text, needs_content=True)",
        "shouted: str | None = fields.content(TEXT, None, source=lambda event: event.input_text.upper())",
    ):
        insert_before(package / "core/record.py", "def to_json(", line)
    record = json.loads(python(package, "-c", ONE_RUN))
    assert (record["spanCount"], record["shouted"]) == (1, "WRITE TO <EMAIL_1>")
    assert record.keys().isdisjoint({"queue", "lane"})  # Prose never passes as structure.


@pytest.mark.parametrize(("content", "has_remark"), [("redacted", True), ("omitted", False)])
def test_new_record_fields_are_kept_and_shown(package, content, has_remark):
    for line in (
        "retry_count: int | None = structure(INTEGER, None)",
        "remark: str | None = fields.content(TEXT, None)",
    ):
        insert_before(package / "core/record.py", "def to_json(", line)
    write(package.parent / "store/2027-01-10.jsonl", run(1, retryCount=7, remark="PRIVATE", content=content))
    listed = python(package, "-m", "agent_capture", "list", "store", "--json")
    shown = python(package, "-m", "agent_capture", "show", "store", f"{1:032x}")
    page = python(package, "-c", RUN_PAGE)
    assert json.loads(listed)["retryCount"] == 7
    assert "  retry count 7\n" in shown
    assert "<dt>Retry count</dt><dd>7</dd>" in page
    assert ["PRIVATE" in text for text in (listed, shown, page)] == [has_remark] * 3
