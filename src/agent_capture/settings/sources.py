"""Merge the sources into one `Settings`. Code or flags beat the declarative file, which beats the environment."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, replace
from typing import Any, NamedTuple

from agent_capture.composing import name_of, unaware_of_conversation
from agent_capture.core.limits import Limits
from agent_capture.settings import values
from agent_capture.settings.table import TABLE, Settings

logger = logging.getLogger("agent_capture")

PREFIX = "OTEL_AGENT_CAPTURE_"
_SECTION = "agent_capture"

# Settings are resolved again whenever a source changes. These keep that from repeating a message, or from opening a
# second connection.
_reported: set[str] = set()
_built: dict[Callable[..., Any], tuple[tuple[Any, ...], Any]] = {}


class _Entry(NamedTuple):
    """One setting as the user wrote it."""

    name: str
    origin: str
    value: object


class Options:
    """What the environment, the declarative file and a command's flags say together, and what is wrong in them.

    Without `may_import`, the rule and the redactor are passed over, so that no module of the user's is imported.
    """

    def __init__(
        self,
        declared: Mapping[str, Any],
        environ: Mapping[str, str],
        flags: Mapping[str, object] | None = None,
        may_import: bool = True,
    ) -> None:
        self.values: dict[str, Any] = {}
        self.written: dict[str, object] = {}
        """The same values before they were parsed."""
        self.origins: dict[str, str] = {}
        """The variable, key or flag of each setting that is set, whether its value is valid or not."""
        self.invalid: set[str] = set()
        """The settings that have a bad value or a misspelt name."""
        self.mistakes: list[str] = []
        self.warnings: list[str] = []
        self.enabled = True
        """False if any source says so."""
        self._may_import = may_import
        # The switch is read first: once it is off, no module of the user's is imported.
        entries = _entries(declared, environ, flags or {})
        for entry in sorted(entries, key=lambda entry: entry.name != "enabled"):
            self._read(*entry)

    def complaints(self) -> Iterator[tuple[int, str]]:
        """Yield the log level and the message of each warning and mistake."""
        for warning in self.warnings:
            yield logging.WARNING, f"{warning}, and is ignored"
        for mistake in self.mistakes:
            yield logging.ERROR, f"{mistake}. The guard is on, and no content leaves until this is fixed."

    def require(self, name: str, needed_by: str) -> None:
        """Note a mistake unless the setting `name` is set."""
        if name not in self.origins:
            origin = self.origins[needed_by]
            self.mistakes.append(f"{origin} needs {_spelt_like(origin, name)}, which is not set")

    def _read(self, name: str, origin: str, value: object) -> None:
        """Parse one setting into `values`, or note what is wrong with it. An empty value counts as not set."""
        kind = _kind_of(name)
        if kind.parse is None:
            self._note_unknown(name, origin)
            return
        if isinstance(value, str):
            value = values.unquoted(value) or None
        if value is None or (kind.imports_code and not self._may_import):
            return
        self.origins[name] = origin
        try:
            self.values[name] = kind.parse(value)
            self.written[name] = value
        except ValueError as error:
            self.invalid.add(name)
            self.mistakes.append(f"{origin} {error}")
        if self.values.get("enabled") is False:
            self.enabled = self._may_import = False

    def _note_unknown(self, name: str, origin: str) -> None:
        """Note a name that is no setting, as a mistake or as a warning."""
        from difflib import get_close_matches

        message = f"{origin} is not a setting"
        meant = get_close_matches(name, [known for known, row in TABLE.items() if row.kind.parse], n=1)
        if meant:
            # A misspelt switch or endpoint would send content where it was not meant to go.
            self.invalid.add(meant[0])
            self.mistakes.append(f"{message} (did you mean {_spelt_like(origin, meant[0])}?)")
        elif origin.upper().startswith(PREFIX):
            # It may not be meant for us: Kubernetes sets several variables for a service of our name.
            self.warnings.append(message)
        else:
            self.mistakes.append(message)


def _entries(declared: Mapping[str, Any], environ: Mapping[str, str], flags: Mapping[str, object]) -> Iterator[_Entry]:
    """All that is set, the weakest source first."""
    for variable, text in environ.items():
        if variable.upper().startswith(PREFIX):
            yield _Entry(_normal_name(variable[len(PREFIX) :]), variable, text)
    for key, value in declared.items():
        yield _Entry(_normal_name(str(key)), f"{_SECTION}.{key} in the configuration file", value)
    for name, given in flags.items():
        yield _Entry(name, _spelt_like("--", name), given)


def _kind_of(name: str) -> values.Kind:
    """A setting's kind. That of an unknown name takes no value."""
    return TABLE[name].kind if name in TABLE else values.Kind()


def _normal_name(written: str) -> str:
    return written.strip().lower().replace("-", "_")


def _spelt_like(origin: str, name: str) -> str:
    """A setting's name as it is written in the source that `origin` is from."""
    if origin.upper().startswith(PREFIX):
        return PREFIX + name.upper()
    if origin.startswith("--"):
        return "--" + name.replace("_", "-")
    return name


def resolve(code: Mapping[str, Any], declared: Mapping[str, Any], environ: Mapping[str, str]) -> Settings:
    """The settings of an application.

    A bad argument in `code` raises `TypeError` or `ValueError`. A mistake elsewhere must not stop the application, so
    it is logged, and then nothing but structure leaves by any route.
    """
    options = Options(declared, environ)
    settings = merge(code, options)
    complaints = list(options.complaints())
    for level, message in complaints:
        if message not in _reported:
            logger.log(level, "agent_capture: %s", message)
    _reported.clear()
    _reported.update(message for _, message in complaints)
    return settings


def resolve_flags(flags: Mapping[str, object], environ: Mapping[str, str], **code: Any) -> Settings:
    """The settings of a command, which stops at the first mistake with a `ValueError` that names it.

    `flags` has the options' texts by setting name, and `code` what the command makes itself, such as its store.
    """
    options = Options(declared={}, environ=environ, flags=flags)
    settings = merge(code, options)
    if options.mistakes:
        raise ValueError(options.mistakes[0])
    return settings


def merge(code: Mapping[str, Any], options: Options) -> Settings:
    """Put arguments and options together. What is wrong with the whole is added to `options.mistakes`.

    After any mistake, the settings let nothing but structure out.
    """
    arguments = _checked(code)
    settings = _chosen(arguments, options)
    if settings.enabled:
        settings = replace(
            settings, store=_store(settings, options), record_exporter=_record_exporter(settings, options)
        )
        if not options.mistakes:
            _note_conflicts(settings, arguments, options)
    settings = replace(settings, debug=_debug_sink(settings, options))
    if not options.mistakes:
        return settings
    safe_values = {name: row.default for name, row in TABLE.items() if row.releases_data}
    if "guard" in options.invalid:
        safe_values["guard"] = "all"
    return replace(settings, **safe_values)


def _checked(code: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments in the form that `Settings` holds, without those that are None."""
    arguments = {}
    for name, value in code.items():
        kind = _kind_of(name)
        if kind.accepts is None:
            raise TypeError(f"{name} is not a setting")
        if value is None:
            continue
        try:
            arguments[name] = kind.read_argument(value)
        except (TypeError, ValueError) as error:
            raise type(error)(f"{name} {error}") from error.__cause__
    return arguments


def _chosen(arguments: Mapping[str, Any], options: Options) -> Settings:
    """Each setting from the strongest source that has it. Limits are chosen field by field."""
    chosen = {**options.values, **arguments, "enabled": options.enabled}
    limits = chosen.get("limits", Limits())
    for name, default in asdict(Limits()).items():
        outside = chosen.pop(name, default)
        if outside != default and getattr(limits, name) == default:
            limits = replace(limits, **{name: outside})
    chosen["limits"] = limits
    if "rule" in chosen:
        chosen.setdefault("sample_rate", 0.0)
    return Settings(**chosen)


def _note_conflicts(settings: Settings, arguments: Mapping[str, Any], options: Options) -> None:
    """Add each conflict between settings to `options.mistakes`, or raise `ValueError` for one within the code."""
    for name, needed, problem in _conflicts(settings):
        # Only what is wrong in the code alone may stop the application.
        if name in arguments and (needed in arguments or needed not in options.origins):
            raise ValueError(f"{name} {problem}")
        options.mistakes.append(f"{options.origins.get(name, name)} {problem}")


def _conflicts(settings: Settings) -> Iterator[tuple[str, str, str]]:
    """Each setting that cannot work with the others, the one that it needs, and the problem."""
    if settings.conversation and settings.redactor is None:
        yield "conversation", "redactor", "needs a redactor"
    elif settings.conversation:
        unaware = unaware_of_conversation(settings.redactor)
        if unaware:
            problem = f"would pass the redactor {unaware} unredacted: mark it with @redactors.handles_conversation"
            yield "conversation", "redactor", f"{problem} once it deals with record.conversation"
    if settings.hold:
        from agent_capture.stores.local import LocalCaptureStore

        if not isinstance(settings.store, LocalCaptureStore):
            yield "hold", "store", "needs a LocalCaptureStore"


def _store(settings: Settings, options: Options) -> Any:
    """Return the store that code gave, or else one in `store_directory`, or None."""
    if settings.store is not None or settings.store_directory is None:
        return settings.store
    if "retention_days" in options.invalid:
        # The default could delete files that the mistyped value was meant to keep.
        return None
    return _build(options, "store_directory", _local_store, settings.store_directory, settings.retention_days)


def _record_exporter(settings: Settings, options: Options) -> Any:
    """Return the exporter that code gave, or else a client for `record_endpoint`, or None."""
    if settings.record_exporter is not None:
        return settings.record_exporter
    if "record_headers" in options.origins:
        # Someone meant records to go elsewhere, so their content must not fall back to the application's logs.
        options.require("record_endpoint", needed_by="record_headers")
    if settings.record_endpoint is None or options.invalid & {"record_protocol", "record_headers"}:
        return None
    route = settings.record_endpoint, settings.record_protocol, settings.record_headers
    return _build(options, "record_endpoint", _otlp_exporter, *route)


def _debug_sink(settings: Settings, options: Options) -> Any:
    """Return the sink that code gave, or else the one that `debug_exporter` names. None after any mistake."""
    if not settings.enabled:
        return None
    if settings.debug is not None:
        if options.mistakes:
            return None
        is_sink = hasattr(settings.debug, "on_event")
        return settings.debug if is_sink else _reused(_log_sink, settings.debug)
    kind = settings.debug_exporter
    if kind == "file":
        options.require("debug_directory", needed_by="debug_exporter")
    if kind == "otlp":
        options.require("debug_endpoint", needed_by="debug_exporter")
    if kind == "none" or options.mistakes:
        return None
    route = settings.debug_endpoint, settings.debug_protocol, settings.debug_headers
    return _build(options, "debug_exporter", _named_sink, kind, settings.debug_directory, route)


def _build(options: Options, name: str, factory: Callable[..., Any], *arguments: Any) -> Any:
    """Make the object that a setting describes. If that fails, it is a mistake in that setting."""
    try:
        return _reused(factory, *arguments)
    except Exception as error:
        options.mistakes.append(f"{options.origins[name]} cannot be used: setting it up raised {type(error).__name__}")
        return None


def _reused(factory: Callable[..., Any], *arguments: Any) -> Any:
    """Return `factory(*arguments)`, or the result of the factory's last call if that had the same arguments."""
    if factory not in _built or _built[factory][0] != arguments:
        _built[factory] = arguments, factory(*arguments)
    return _built[factory][1]


def _local_store(directory: str, retention_days: int) -> Any:
    from agent_capture.stores.local import LocalCaptureStore

    return LocalCaptureStore(directory, retention_days=retention_days)


def _otlp_exporter(endpoint: str, protocol: str, headers: values.Headers) -> Any:
    from agent_capture.otlp.client import connect

    return connect(endpoint, protocol, dict(headers))


def _log_sink(exporter: Any) -> Any:
    from agent_capture.debug import LogDebugCapture

    return LogDebugCapture(exporter)


def _named_sink(kind: str, directory: str, route: tuple[str, str, values.Headers]) -> Any:
    from agent_capture.debug import ConsoleDebugCapture, FileDebugCapture

    if kind == "otlp":
        return _log_sink(_otlp_exporter(*route))
    if kind == "file":
        return FileDebugCapture(directory)
    return ConsoleDebugCapture()


def read_declared(path: str) -> dict[str, Any]:
    """Our section of the SDK's declarative file. Raises `KeyError` or `TypeError` if there is none.

    It needs the package `opentelemetry-configuration`.
    """
    import yaml  # type: ignore[import-untyped,unused-ignore]
    from opentelemetry.configuration import file  # type: ignore[import-not-found,import-untyped,unused-ignore]

    def substituted(value: Any) -> Any:
        """Put in the environment's variables, at any depth."""
        if isinstance(value, dict):
            return {key: substituted(item) for key, item in value.items()}
        if isinstance(value, list):
            return [substituted(item) for item in value]
        return file.substitute_env_vars(value) if isinstance(value, str) else value

    try:
        # The SDK's loader would check the whole schema a second time, which takes a hundred times as long.
        with open(path, "rb") as stream:
            document = yaml.safe_load(stream)
    except yaml.YAMLError:
        # The SDK also takes JSON with tabs and, in its first release, text that is YAML only once substituted.
        return dict(file.load_config_file(path).instrumentation_development.python[_SECTION])
    return dict(substituted(document["instrumentation/development"]["python"][_SECTION]))


def describe(settings: Settings) -> str:
    """One line for the log and for `doctor`: what is kept, whether with content, and where it goes."""
    guard = "the guard is on" if settings.guard == "runs" else "the guard is on for all spans"
    if not settings.enabled:
        return f"{guard}, and capture is switched off"
    content = "as structure only"
    if settings.redactor is not None:
        what = "content and conversation" if settings.conversation else "content"
        content = f"with {what} redacted by {name_of(settings.redactor)}"
    places = "the log pipeline" if settings.record_exporter is None else name_of(settings.record_exporter)
    if settings.store is not None:
        places += f" and {name_of(settings.store)}"
    line = f"{guard}; keeping {_describe_selection(settings)}, {content}; records go to {places}"
    if settings.hold:
        line += f"; other runs are held for {settings.hold / 3600:g} h"
    return line


def _describe_selection(settings: Settings) -> str:
    """Say which runs are kept."""
    share = f"{settings.sample_rate * 100:g}%"
    if settings.sample_rate >= 1:
        return "every run"
    if settings.rule is None:
        return f"{share} of all runs" if settings.sample_rate else "no run"
    matching = f"runs that match {name_of(settings.rule)}"
    return f"{matching} and {share} of the other runs" if settings.sample_rate else matching
