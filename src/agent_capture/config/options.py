"""The options that the environment and the declarative file share, and how both are read."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import fields
from functools import partial
from typing import Any

from agent_capture.config import values
from agent_capture.config.loading import load_redactor, load_rule
from agent_capture.core.limits import Limits

PREFIX = "OTEL_AGENT_CAPTURE_"


def _limit(name: str, read: Callable[[object], Any], value: object) -> Any:
    parsed = read(value)
    try:
        Limits(**{name: parsed})
    except ValueError as error:
        raise ValueError(str(error).removeprefix(f"{name} ")) from None
    return parsed


READERS: dict[str, Callable[[object], Any]] = {
    "enabled": values.boolean,
    "rule": load_rule,
    "redactor": load_redactor,
    "sample_rate": values.rate,
    "store_directory": values.directory,
    "retention_days": values.count,
    "record_endpoint": values.url,
    "record_protocol": values.protocol,
    "record_headers": values.headers,
    "error_text": values.boolean,
    "keep_attributes": values.names,
    "trusted_processors": values.names,
    "debug_exporter": values.one_of("none", "console", "file", "otlp", false="none", off="none"),
    "debug_endpoint": values.url,
    "debug_protocol": values.protocol,
    "debug_headers": values.headers,
    "debug_directory": values.directory,
    **{f.name: partial(_limit, f.name, values.count if f.type is int else values.number) for f in fields(Limits)},
}


class Options:
    """What the environment and the file say together, with what is wrong in them. The file wins."""

    def __init__(self, declared: Mapping[str, Any], environ: Mapping[str, str]) -> None:
        self.values: dict[str, Any] = {}
        self.labels: dict[str, str] = {}
        """How the user wrote each option that is set, valid or not."""
        self.mistakes: list[str] = []
        self.warnings: list[str] = []
        self.enabled = True
        variables = [(key[len(PREFIX) :], key, environ[key]) for key in environ if key.upper().startswith(PREFIX)]
        keys = [(str(key), f"agent_capture.{key} in the configuration file", value) for key, value in declared.items()]
        # The switch is read first: once it is off, no module of the user's is imported.
        for key, label, value in sorted(variables + keys, key=lambda entry: entry[0].lower() != "enabled"):
            self._read(key.strip().lower().replace("-", "_"), label, value)

    def _read(self, name: str, label: str, value: object) -> None:
        if name not in READERS:
            self._unknown(name, label)
            return
        if isinstance(value, str):
            value = values.unquoted(value) or None
        if value is None or (name in ("rule", "redactor") and not self.enabled):
            return
        self.labels[name] = label
        try:
            self.values[name] = READERS[name](value)
        except ValueError as error:
            self.mistakes.append(f"{label} {error}")
        if self.values.get("enabled") is False:
            self.enabled = False

    def _unknown(self, name: str, label: str) -> None:
        from difflib import get_close_matches

        is_variable = label.upper().startswith(PREFIX)
        hints = [PREFIX + hint.upper() if is_variable else hint for hint in get_close_matches(name, READERS, 1)]
        message = f"{label} is not a setting" + "".join(f" (did you mean {hint}?)" for hint in hints)
        # A misspelt switch or endpoint would send content where it was not meant to go. A variable that is like none
        # of ours may be another's: Kubernetes sets several for a service of our name.
        (self.warnings if is_variable and not hints else self.mistakes).append(message)

    def require(self, name: str, needed_by: str) -> None:
        if name not in self.labels:
            label = self.labels[needed_by]
            missing = PREFIX + name.upper() if label.upper().startswith(PREFIX) else name
            self.mistakes.append(f"{label} needs {missing}, which is not set")
