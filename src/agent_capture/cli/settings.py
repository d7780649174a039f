"""The declarative file, for the commands that act on the application's settings."""

import os
from typing import Any

from agent_capture.cli.output import CommandError
from agent_capture.config.entry_points import NAME


def declared_options() -> dict[str, Any]:
    """Our section of the file that `OTEL_CONFIG_FILE` names. Empty if there is no such file or section."""
    path = os.environ.get("OTEL_CONFIG_FILE")
    if not path:
        return {}
    try:
        from agent_capture.config.file import read_section

        return read_section(path, NAME)
    except (KeyError, TypeError):
        return {}
    except ImportError:
        raise CommandError("OTEL_CONFIG_FILE is set, but opentelemetry-configuration is not installed") from None
    except Exception as error:
        # A parser's message quotes the file, which can hold a header's value.
        raise CommandError(f"OTEL_CONFIG_FILE ({path}) cannot be read: {type(error).__name__}") from None
