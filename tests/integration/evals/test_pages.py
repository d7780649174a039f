"""Runs the shell sessions of a page of the manual. In their output `...` stands for any text."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.receivers import receiver

CHECKOUT = Path(__file__).resolve().parents[3]
MARK = "--- next command ---"


def read(page):
    return (CHECKOUT / "docs" / page).read_text(encoding="utf-8")


def follow(text, directory, endpoint=""):
    blocks = re.findall(r"```console\n(.*?)```", text, re.S)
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


def test_the_pydantic_evals_example_fails_until_its_bug_is_fixed(tmp_path):
    shutil.copytree(CHECKOUT / "examples/order_lookup", tmp_path, dirs_exist_ok=True)
    session = """```console
$ python serve.py > /dev/null
$ agent-capture export captures --format pydantic-evals -o cases.json
Wrote 1 case to cases.json. ...
$ python evaluate.py; echo "exit code $?"
FAIL Is order b-7 on its way? Write to user1@example.com. -> KeyError: 'b-7' ... exit code 1
$ sed -i.bak 's/ORDERS.order_id./ORDERS[order_id.upper()]/' agent.py
$ python evaluate.py
PASS ... 1 of 1 passed
```"""
    follow(session, tmp_path)


def test_the_commands_page(tmp_path):
    subprocess.run([sys.executable, CHECKOUT / "examples/order_lookup/serve.py"], cwd=tmp_path, check=True)
    shutil.copy(CHECKOUT / "tests/recordings/pydantic-ai/tool_error.traces.jsonl", tmp_path / "traces.jsonl")
    with receiver() as backend:
        follow(read("cli.md"), tmp_path, backend.endpoint)
    assert [record.error_type for record in backend.records()] == ["KeyError"]
