"""`replay` reads whatever a real file exporter writes."""

import itertools
import json
import subprocess
import sys

import pytest

from tests.collector.servers import Collector
from tests.support.player import RECORDINGS

FILES = sorted((RECORDINGS / "otlp" / "spring-ai").glob("*.jsonl")) + sorted(RECORDINGS.glob("google-adk-logs/ok.*"))


def replayed(*paths):
    command = [sys.executable, "-m", "agent_capture", "replay", "--json", "--redactor", "keep_all", *paths]
    done = subprocess.run(command, check=True, capture_output=True, text=True)
    assert "warning" not in done.stderr
    return done.stdout


@pytest.mark.parametrize("native", ["-", "+"], ids=["each batch compressed", "the file compressed"])
def test_each_format_and_compression(tmp_path, native):
    exporters = {
        f"file/{form}{compression}": {
            "path": f"out/{form}{compression}/*/all",
            "format": form,
            "compression": compression,
            "group_by": {"enabled": True, "resource_attribute": "service.name"},
        }
        for form, compression in itertools.product(("json", "proto"), ("", "zstd"))
    }
    pipeline = {"receivers": ["otlp"], "exporters": list(exporters)}
    config = {
        "receivers": {"otlp": {"protocols": {"http": {"endpoint": "${env:OTLP_HTTP_ADDRESS}"}}}},
        "exporters": exporters,
        "service": {"pipelines": dict.fromkeys(("traces", "logs", "metrics"), pipeline)},
    }
    (tmp_path / "files.yaml").write_text(json.dumps(config))
    collector = Collector(tmp_path, tmp_path / "files.yaml")
    collector.command.append(f"--feature-gates={native}exporter.file.nativeCompression")
    with collector:
        for file in FILES:
            for line in file.read_bytes().splitlines():
                collector.post(f"/v1/{file.name.split('.')[1]}", line, "json")
        collector.stop()
    expected = replayed(*FILES)
    assert expected and [replayed(folder) for folder in (tmp_path / "out").iterdir()] == [expected] * 4
