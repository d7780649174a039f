"""Runs the shell blocks of docs/shipping.md. Its Collectors are only validated, as they would take the usual ports."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import agent_capture
from tests.collector import output
from tests.collector.application import Application
from tests.collector.builds import collector_binary
from tests.collector.servers import CONFIGS, TEST_CONFIGS, clean_environment

PAGE = (CONFIGS.parent / "docs" / "shipping.md").read_text()


def test_the_commands_run(local):
    directory = local.directory
    with Application(local, store=agent_capture.LocalCaptureStore(directory / "captures")) as app:
        app.run("Hello", fail=True)
    local.stop()
    local.start()
    (directory / "collector-config").symlink_to(CONFIGS)
    shutil.copy(TEST_CONFIGS / "yours.yaml", directory)
    script = "".join(re.findall(r"^```sh\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE))
    script = script.replace("otelcol-contrib", f"'{collector_binary()}' validate")
    environment = clean_environment() | {"OTEL_EXPORTER_OTLP_ENDPOINT": local.endpoints["http/protobuf"]}
    environment["PATH"] = f"{Path(sys.executable).parent}:{environment['PATH']}"

    shown = subprocess.run(["sh", "-ec", script], cwd=directory, env=environment, check=True, stdout=subprocess.PIPE)
    local.stop()

    assert b"ValueError" in shown.stdout
    assert output.records(local.records_file) == app.records() * 2
