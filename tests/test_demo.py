import re
import subprocess
import sys
from pathlib import Path

import pytest

from agent_capture import demo


@pytest.mark.parametrize("columns", [80, 120])
def test_the_demo_shows_three_records_and_no_leak(columns, capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("COLUMNS", str(columns))
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    monkeypatch.setenv("OTEL_AGENT_CAPTURE_STORE_DIRECTORY", str(tmp_path))
    demo.run()
    printed = capsys.readouterr().out
    assert re.findall(r"^(\w.*?)  support_agent", printed, re.MULTILINE) == [
        "completed",
        "completed",
        "failed (ModelError)",
    ]
    sent, exported, recorded = map(int, re.findall(r"^  the \d+ .* (\d+)$", printed, re.MULTILINE))
    assert sent > 0 == exported == recorded
    assert max(map(len, printed.splitlines())) <= columns
    assert "\x1b" not in printed and " \n" not in printed
    assert list(tmp_path.iterdir()) == []


def test_the_hand_written_loop_prints_its_record():
    example = Path(__file__).parents[1] / "examples" / "hand_written_loop.py"
    done = subprocess.run([sys.executable, example], capture_output=True, text=True, check=True)
    assert "find_order" in done.stdout and "Order A-1042 has shipped." in done.stdout
    assert "ada@example.com" not in done.stdout
    assert done.stderr == ""
