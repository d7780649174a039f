"""Runs the shell sessions of the tutorial and the command's page. In their output `...` stands for any text."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.receivers import receiver

CHECKOUT = Path(__file__).resolve().parents[3]
MARK = "--- next command ---"


def follow(page, directory, endpoint=""):
    blocks = re.findall(r"```console\n(.*?)```", (CHECKOUT / "docs" / page).read_text(encoding="utf-8"), re.S)
    steps = [step.partition("\n")[::2] for block in blocks for step in re.split(r"^\$ ", block, flags=re.M)[1:]]
    script = "".join(f'{command}\necho "{MARK}$?"\n' for command, _ in steps)
    printed = subprocess.run(
        ["sh", "-c", script.replace("http://localhost:4318", endpoint)],
        cwd=directory,
        env={**os.environ, "PYTHONUTF8": "1", "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    ).stdout
    results = re.findall(rf"(.*?){MARK}(\d+)\n", printed, re.S)
    assert len(results) == len(steps) > 0
    for (command, shown), (output, code) in zip(steps, results, strict=True):
        pattern = r"\s*.*?\s*".join(re.escape(" ".join(part.split())) for part in shown.split("..."))
        assert code == "0" and re.fullmatch(pattern, " ".join(output.split())), f"$ {command}\n{output}"


def test_the_tutorial(tmp_path):
    shutil.copytree(CHECKOUT / "examples/tutorial", tmp_path / "examples/tutorial")
    follow("tutorial.md", tmp_path)
    written = [*tmp_path.glob("my-tutorial/captures/*"), tmp_path / "my-tutorial/cases.json"]
    assert len(written) == 2 and not any("ada@example.com" in path.read_text() for path in written)


def test_the_commands_page(tmp_path):
    subprocess.run([sys.executable, CHECKOUT / "examples/tutorial/serve.py"], cwd=tmp_path, check=True)
    shutil.copy(CHECKOUT / "tests/recordings/pydantic-ai/tool_error.traces.jsonl", tmp_path / "traces.jsonl")
    with receiver() as backend:
        follow("cli.md", tmp_path, backend.endpoint)
    assert [record.error_type for record in backend.records()] == ["KeyError"]
