import re
from dataclasses import asdict
from pathlib import Path

from agent_capture import Limits
from agent_capture.settings import TABLE

PAGE = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text()


def test_the_page_lists_every_setting_and_no_other():
    assert {name.lower() for name in re.findall(r"^\| `([A-Z_]+)` \|", PAGE, re.MULTILINE)} == {
        name for name, row in TABLE.items() if row.kind.parse
    }


def test_the_page_gives_the_limits_defaults():
    rows = re.findall(r"^\| `([A-Z_]+)` \| (\d+) \|", PAGE, re.MULTILINE)
    assert {name.lower(): int(default) for name, default in rows} == asdict(Limits())
