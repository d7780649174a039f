"""Settings for commands: options made from the table of settings, and the declarative file."""

import inspect
import os
from collections.abc import Callable, Mapping
from typing import Annotated, Any, TypeVar

from typer import Option

from agent_capture.cli.options import Command, with_option_group
from agent_capture.cli.output import CommandError
from agent_capture.settings import TABLE, Settings, read_declared, resolve_flags, values

T = TypeVar("T")


def settings_of(command: str) -> list[str]:
    """The settings that the table gives to a command as flags."""
    return [name for name, setting in TABLE.items() if command in setting.commands]


def with_settings(command: Command) -> Command:
    """Give a command the flags that the table has for it. It gets those that were given in its parameter `flags`."""
    return with_option_group(command, "flags", map(_parameter, settings_of(command.__name__)), _given_flags)


def _given_flags(**options: Any) -> dict[str, object]:
    """The flags that were given. A list may have been repeated, with commas in each of its texts."""
    flags = {name: value for name, value in options.items() if value}
    for name, value in flags.items():
        if isinstance(value, list):
            flags[name] = [item for text in value for item in values.names(text)]
    return flags


def _parameter(name: str) -> inspect.Parameter:
    """Make the parameter that declares a setting's flag. A switch takes no value, and a list may be repeated."""
    setting = TABLE[name]
    # Values stay texts here. The table parses them, as it does variables.
    kind: Any = str | None
    if setting.default is False:
        kind = bool
    elif setting.default == () and not setting.kind.is_secret:
        kind = list[str] | None
    metavar = name.rpartition("_")[2].upper()
    option = Option("--" + name.replace("_", "-"), metavar=metavar, help=setting.help, show_default=False)
    default = False if kind is bool else None
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option])


def command_settings(flags: Mapping[str, object], environ: Mapping[str, str], **code: Any) -> Settings:
    """The settings from a command's flags, then `environ`. `code` is what it makes itself, such as its store."""
    try:
        return resolve_flags(flags, environ, **code)
    except ValueError as error:
        raise CommandError(str(error)) from None


def read_option(name: str, read: Callable[[str], T], text: str) -> T:
    """Read an option's or a variable's text with a function of `settings.values`. An error names the option."""
    try:
        return read(text)
    except ValueError as error:
        raise CommandError(f"{name} {error}") from None


def declared_options() -> dict[str, Any]:
    """Our section of the file that `OTEL_CONFIG_FILE` names. Empty if there is no such file or section."""
    path = os.environ.get("OTEL_CONFIG_FILE")
    if not path:
        return {}
    try:
        return read_declared(path)
    except (KeyError, TypeError):
        return {}
    except ImportError:
        raise CommandError("OTEL_CONFIG_FILE is set, but opentelemetry-configuration is not installed") from None
    except Exception as error:
        # A parser's message quotes the file, which can hold a header's value.
        raise CommandError(f"OTEL_CONFIG_FILE ({path}) cannot be read: {type(error).__name__}") from None
