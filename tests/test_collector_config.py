"""collector-config/ agrees with the library. tests/collector runs it on a real Collector."""

import re
import runpy
from pathlib import Path

import pytest

from agent_capture import Limits
from agent_capture.core.feedback import FEEDBACK_EVENT_NAME
from agent_capture.core.record import RECORD_EVENT_NAME
from agent_capture.readers import registry
from agent_capture.readers.base import Reader

CONFIGS = Path(__file__).parents[1] / "collector-config"
generator = runpy.run_path(str(CONFIGS / "generate.py"))


def test_the_second_line_of_defence_is_up_to_date():
    is_current = generator["TARGET"].read_text() == generator["render"]()
    assert is_current, "the guard's lists have changed: run `make generate`"


@pytest.mark.parametrize(
    "field", ["scopes", "loggers", "key_prefixes", "safe_keys", "numeric_prefixes", "content_prefixes"]
)
def test_it_follows_each_of_a_readers_lists(monkeypatch, field):
    reader = type("Acme", (Reader,), {field: ("acme_only",)})()
    monkeypatch.setattr(registry, "_registered", registry.registered().with_reader(reader))
    assert "acme_only" in generator["render"]()


@pytest.mark.parametrize("name", ["local.yaml", "snippets/route-records.yaml"])
def test_records_are_routed_by_their_event_name(name):
    conditions = re.findall(r'log\.event_name (..) "(.*?)"', (CONFIGS / name).read_text())
    assert conditions == [("!=", RECORD_EVENT_NAME), ("==", RECORD_EVENT_NAME), ("==", FEEDBACK_EVENT_NAME)]


def test_a_kafka_message_has_room_for_the_largest_record():
    text = (CONFIGS / "snippets" / "records-to-kafka.yaml").read_text()
    batch, message = (int(re.search(rf"{key}: (\d+)", text)[1]) for key in ("max_size", "max_message_bytes"))
    assert Limits().max_record_bytes < batch < message


def test_the_pages_link_every_file():
    page = "".join((CONFIGS.parent / "docs" / name).read_text() for name in ("shipping.md", "gateway.md"))
    files = {path.relative_to(CONFIGS).as_posix() for path in CONFIGS.rglob("*") if path.suffix in (".yaml", ".sql")}
    assert set(re.findall(r"\(\.\./collector-config/([\w/-]+\.(?:yaml|sql))\)", page)) == files
