"""Starts a Python in a framework's environment, with every framework's own reporting switched off."""

import os
import subprocess
import tempfile
from pathlib import Path

from tests.frameworks.environments import python_with
from tests.frameworks.pins import PINS

OFFLINE = {
    "AGENT_FRAMEWORK_USER_AGENT_DISABLED": "true",
    "AGNO_TELEMETRY": "false",
    "ANONYMIZED_TELEMETRY": "false",
    "AZURE_TELEMETRY_DISABLED": "true",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_TRACKING": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "DO_NOT_TRACK": "true",
    "HAYSTACK_TELEMETRY_ENABLED": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_AUTOROUTER_PRESETS": "True",
    "LITELLM_LOCAL_BLOG_POSTS": "True",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_POLICY_TEMPLATES": "True",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "TRACELOOP_TELEMETRY": "false",
}


def launch(environment, *arguments, variables=None):
    """Returns what it printed. It inherits no key, endpoint or home folder from the caller."""
    python = python_with(environment, PINS[environment])
    with tempfile.TemporaryDirectory() as home:
        base = {"PATH": os.environ["PATH"], "HOME": home, "PYTHONPATH": str(Path(__file__).parent), "PYTHONUTF8": "1"}
        result = subprocess.run(
            [python, *arguments],
            env={**base, **OFFLINE, **(variables or {})},
            cwd=home,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=400,
        )
    assert result.returncode == 0, result.stderr[-6000:]
    return result.stdout
