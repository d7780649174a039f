"""Read one instrumentation's options from the SDK's declarative file. It needs `opentelemetry-configuration`."""

# mypy: disable-error-code="import-not-found,import-untyped"

from pathlib import Path
from typing import Any

import yaml
from opentelemetry.configuration.file import load_config_file, substitute_env_vars


def read_section(path: str, name: str) -> dict[str, Any]:
    """Raises if there is none."""
    try:
        # The SDK's loader would check the whole schema a second time, which takes a hundred times as long.
        document = yaml.safe_load(Path(path).read_bytes())
    except yaml.YAMLError:
        # The SDK also takes JSON with tabs and, in its first release, text that is YAML only once substituted.
        return dict(load_config_file(path).instrumentation_development.python[name])
    return dict(_substituted(document["instrumentation/development"]["python"][name]))


def _substituted(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _substituted(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_substituted(item) for item in value]
    return substitute_env_vars(value) if isinstance(value, str) else value
