"""One table of settings, and the sources that fill it: code or flags, the declarative file and the environment."""

from agent_capture.settings.sources import PREFIX, Options, describe, merge, read_declared, resolve, resolve_flags
from agent_capture.settings.table import TABLE, Keywords, Redactor, Rule, Settings

__all__ = [
    "PREFIX",
    "TABLE",
    "Keywords",
    "Options",
    "Redactor",
    "Rule",
    "Settings",
    "describe",
    "merge",
    "read_declared",
    "resolve",
    "resolve_flags",
]
