"""Programs that follow the manual of release 0.1 keep working, and what that release stored opens whole."""

import asyncio
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from agent_capture import CaptureRecord, LocalCaptureStore
from agent_capture.cli import main

RELEASE = Path(__file__).parent / "0.1"
ROOT = Path(__file__).parents[2]
SNIPPETS = dict(re.findall(r"^## (.+?)\n\n```python\n(.*?)^```", (RELEASE / "snippets.md").read_text(), re.S | re.M))
MANUAL = "".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
STORED = [json.loads(line) for line in (RELEASE / "store/2027-01-02.jsonl").read_text().splitlines()]


# A snippet that today's manual still has word for word is run by `test_docs.py`.
@pytest.mark.parametrize("name", [name for name, code in SNIPPETS.items() if f"```python\n{code}```" not in MANUAL])
def test_a_snippet_still_runs(name, tmp_path):
    (tmp_path / "agent.py").write_text(SNIPPETS["examples/tutorial/agent.py"])
    command = [sys.executable, "-c", SNIPPETS[name]]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr


@pytest.fixture
def printed(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as ending:
            main(list(map(str, arguments)))
        assert ending.value.code == 0
        return [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    return run


@pytest.fixture
def copy(tmp_path):
    return Path(shutil.copytree(RELEASE, tmp_path / "copy"))


def test_the_store_gives_every_record_back_as_it_was_written(copy):
    records = asyncio.run(LocalCaptureStore(copy / "store", retention_days=100_000).list())
    assert len(STORED) == 8
    assert [record.to_json() for record in reversed(records)] == STORED


@pytest.mark.parametrize("source", ["store", "collector.jsonl"])
def test_the_command_line_lists_every_record_whole(source, copy, printed):
    listed = {line["id"]: CaptureRecord.from_json(line).to_json() for line in printed("list", copy / source, "--json")}
    assert listed.keys() == {stored["id"] for stored in STORED}
    for stored in STORED:
        assert listed[stored["id"]].items() >= stored.items()


def test_exporting_into_its_dataset_keeps_every_case(copy, printed):
    before = json.loads((copy / "cases.json").read_text())["cases"]
    printed("export", copy / "store", "--format", "pydantic-evals", "-o", copy / "cases.json")
    assert json.loads((copy / "cases.json").read_text())["cases"] == before
