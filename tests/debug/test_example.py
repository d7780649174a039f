import json
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def run_example(*arguments):
    command = [sys.executable, "examples/debug_capture.py", *arguments]
    return subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True, timeout=60)


def test_the_example_prints_what_the_page_shows():
    page = (ROOT / "docs" / "debugging.md").read_text()
    assert re.findall(r"```sh\n(.*?)\n```", page, re.S) == ["python examples/debug_capture.py"]
    [shown] = re.findall(r"```text\n(.*?)```", page, re.S)
    result = run_example()
    ids = re.compile("[0-9a-f]{32}-[0-9a-f]{16}")
    assert ids.sub("", shown) in ids.sub("", result.stderr)
    assert "structure only" in result.stdout and "A-1042" not in result.stdout


def test_the_example_writes_files(tmp_path):
    run_example(tmp_path)
    [last] = tmp_path.glob("*/turn-2-response.json")
    assert json.loads(last.read_text())["choices"][0]["message"]["content"] == "Order A-1042 has shipped."
