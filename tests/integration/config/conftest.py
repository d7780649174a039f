import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.receivers import HttpReceiver

HERE = Path(__file__).parent


def _receiver():
    with HttpReceiver() as server:
        yield server


backend, vendor, separate = (pytest.fixture(name=name)(_receiver) for name in ("backend", "vendor", "separate"))


@pytest.fixture
def launch(tmp_path, backend):
    """Runs a shell command beside app.py, with the standard variables pointing at `backend`."""
    shutil.copy(HERE / "app.py", tmp_path)

    def run(command="opentelemetry-instrument python app.py", environ=(), python=sys.executable, **ours):
        variables = {
            "PATH": f"{Path(python).parent}{os.pathsep}{os.defpath}",
            "HOME": str(tmp_path),
            "PYDANTIC_AI_NO_VERSION_CHECK": "1",
            "PYDANTIC_AI_NO_BANNER": "1",
            "LANGFUSE_MEDIA_UPLOAD_ENABLED": "false",
            "OTEL_EXPORTER_OTLP_ENDPOINT": backend.endpoint,
            "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
            **dict(environ),
            **{f"OTEL_AGENT_CAPTURE_{name}": value for name, value in ours.items()},
        }
        variables = {name: value for name, value in variables.items() if value is not None}
        done = subprocess.run(
            command, shell=True, cwd=tmp_path, env=variables, capture_output=True, text=True, timeout=90
        )
        assert done.returncode == 0 and "the application ran to its end" in done.stdout, done.stderr
        return done

    return run
