"""The support example: each production failure is red on the broken release, and green on the fixed one."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.integration.evals.test_pages import CHECKOUT, follow, read

FAILURES = {
    "a tool that raises": "Please refund A-1042 and look up b-7. I am user1@example.com.",
    "another tool that raises": "Where is the parcel for D-55?",
    "a tool loop": "The parcel for C-310 is late.",
    "a cut answer": "How do I return a kettle?",
    "the wrong order": "Then cancel it.",
    "a provider error": "Order A-1042 came broken: [photo]",
    "a refusal": "How do I sharpen my knife?",
}
EDIT = """
import json, pathlib, sys
file = pathlib.Path(sys.argv[1])
file.write_text(json.dumps(json.loads(file.read_text()) | {changes}))
"""


@pytest.fixture
def example(tmp_path):
    return shutil.copytree(CHECKOUT / "examples/support_chat", tmp_path / "examples/support_chat")


def test_the_tutorial(example, tmp_path):
    """Its JSON block is an edit by hand, which `EDIT` makes."""
    page = read("tutorial.md")
    edit = re.search(r"```json\n(.*?)```", page, re.S)
    (tmp_path / "edit.py").write_text(EDIT.format(changes=edit[1]))
    step = '```console\n$ python ../edit.py $(grep -l "Then cancel it" cases/*.json)\n```'
    follow(page.replace(edit[0], step), tmp_path)
    written = [path for path in tmp_path.glob("my-tutorial/ca*/**/*") if path.is_file()]
    assert len(written) > len(FAILURES) and not any("ada@example.com" in path.read_text() for path in written)


def test_each_failure_is_red_and_then_green_on_langgraph(example):
    """The tutorial shows the same on Pydantic AI."""

    def run(*arguments, release="broken"):
        variables = {**os.environ, "FRAMEWORK": "langgraph", "RELEASE": release}
        return subprocess.run([sys.executable, *arguments], cwd=example, env=variables, capture_output=True, text=True)

    def outcomes(release="broken"):
        out = run("-m", "pytest", "-p", "no:langsmith_plugin", "-rA", "--tb=no", release=release).stdout
        found = re.findall(r"^(PASSED|FAILED|ERROR) \S+\[(\w+)\]", out, re.M)
        return {cases[name]["record"]["inputText"]: outcome for outcome, name in found}

    assert "Changes: refund A-1042, cancel C-310" in run("serve.py").stdout
    run("-m", "agent_capture", "export", "captures", "--format", "pytest", "-o", "cases")
    shutil.rmtree(example / "captures")
    cases = {path.stem: json.loads(path.read_text()) for path in (example / "cases").glob("*.json")}
    [(name, cancellation)] = [each for each in cases.items() if each[1]["record"]["historyLength"] == 2]
    cancellation["expected"]["tool_calls"] = [{"name": "cancel_order", "arguments": {"order_id": "B-7"}}]
    cancellation["tools"][0]["arguments"] = "*"
    Path(example, "cases", f"{name}.json").write_text(json.dumps(cancellation))

    # The example's test also asserts that the shop was not changed, so a pass means no real refund.
    assert outcomes() == dict.fromkeys(FAILURES.values(), "FAILED")
    assert outcomes(release="fixed") == dict.fromkeys(FAILURES.values(), "PASSED")
