"""Merge code, the declarative file and the environment into one `Settings`, in that order of strength."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from typing import Any

from msgspec import structs

from agent_capture.config.arguments import check_arguments
from agent_capture.config.options import Options
from agent_capture.core.limits import Limits
from agent_capture.settings import Settings

logger = logging.getLogger("agent_capture")

_SETTING_NAMES = Settings.__struct_fields__

# Every change of a layer resolves again. These keep that from repeating a message or opening a second connection.
_reported: set[str] = set()
_built: dict[Callable[..., Any], tuple[tuple[Any, ...], Any]] = {}


def resolve(code: Mapping[str, Any], declared: Mapping[str, Any], environ: Mapping[str, str]) -> Settings:
    """A bad argument in `code` raises. A mistake elsewhere is logged, and then no content leaves by any route."""
    arguments = check_arguments(code)
    options = Options(declared, environ)
    chosen = {name: value for name, value in options.values.items() if name in _SETTING_NAMES} | arguments
    chosen["enabled"] = options.enabled
    chosen["limits"] = _limits(arguments.get("limits", Limits()), options)
    chosen.setdefault("sample_rate", 0.0 if "rule" in chosen else 1.0)
    if options.enabled:
        chosen["store"] = arguments["store"] if "store" in arguments else _store(options)
        chosen["record_exporter"] = arguments.get("record_exporter") or _record_exporter(options)
        chosen["debug"] = _debug(arguments.get("debug"), options)
    else:
        chosen["debug"] = None
    _report(options)
    settings = Settings(**chosen)
    return _without_content(settings) if options.mistakes else settings


def _without_content(settings: Settings) -> Settings:
    return structs.replace(
        settings, redactor=None, debug=None, error_text=False, keep_attributes=(), trusted_processors=()
    )


def _limits(in_code: Limits, options: Options) -> Limits:
    """An option sets each field that the code leaves at its default."""
    left = [name for name, default in asdict(Limits()).items() if getattr(in_code, name) == default]
    return replace(in_code, **{name: options.values[name] for name in left if name in options.values})


def _store(options: Options) -> Any:
    if "store_directory" not in options.values:
        return None
    days = options.values.get("retention_days")
    if days is None and "retention_days" in options.labels:
        # The default could delete files that the mistyped value was meant to keep.
        return None
    return _build(options, "store_directory", _local_store, options.values["store_directory"], days)


def _record_exporter(options: Options) -> Any:
    if "record_headers" in options.labels:
        # Someone meant records to go elsewhere, so their content must not fall back to the application's logs.
        options.require("record_endpoint", needed_by="record_headers")
    route = _route(options, "record")
    return route and _build(options, "record_endpoint", _otlp_exporter, *route)


def _debug(in_code: Any, options: Options) -> Any:
    kind = options.values.get("debug_exporter", "none") if in_code is None else "code"
    if kind in ("file", "otlp"):
        options.require("debug_directory" if kind == "file" else "debug_endpoint", needed_by="debug_exporter")
    if kind == "none" or options.mistakes:
        return None
    if kind == "code":
        return in_code if hasattr(in_code, "on_event") else _reused(_log_sink, in_code)
    directory = options.values.get("debug_directory")
    return _build(options, "debug_exporter", _named_sink, kind, directory, _route(options, "debug"))


def _route(options: Options, prefix: str) -> tuple[Any, ...] | None:
    """The endpoint, protocol and headers, unless there is no endpoint or one of them is wrong."""
    endpoint, protocol, headers = names = [f"{prefix}_{part}" for part in ("endpoint", "protocol", "headers")]
    if endpoint not in options.values or any(name in options.labels and name not in options.values for name in names):
        return None
    return options.values[endpoint], options.values.get(protocol, "http/protobuf"), options.values.get(headers, ())


def _build(options: Options, name: str, factory: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return _reused(factory, *arguments)
    except Exception as error:
        options.mistakes.append(f"{options.labels[name]} cannot be used: setting it up raised {type(error).__name__}")
        return None


def _reused(factory: Callable[..., Any], *arguments: Any) -> Any:
    if factory not in _built or _built[factory][0] != arguments:
        _built[factory] = arguments, factory(*arguments)
    return _built[factory][1]


def _local_store(directory: str, days: int | None) -> Any:
    from agent_capture.stores.local import LocalCaptureStore

    return LocalCaptureStore(directory) if days is None else LocalCaptureStore(directory, retention_days=days)


def _otlp_exporter(endpoint: str, protocol: str, headers: tuple[tuple[str, str], ...]) -> Any:
    from agent_capture.sdk.otlp import isolated_exporter

    return isolated_exporter(endpoint, protocol, dict(headers))


def _log_sink(exporter: Any) -> Any:
    from agent_capture.debug import LogDebugCapture

    return LogDebugCapture(exporter)


def _named_sink(kind: str, directory: str, route: tuple[Any, ...]) -> Any:
    from agent_capture.debug import ConsoleDebugCapture, FileDebugCapture

    if kind == "otlp":
        return _log_sink(_otlp_exporter(*route))
    return FileDebugCapture(directory) if kind == "file" else ConsoleDebugCapture()


def _report(options: Options) -> None:
    global _reported
    known, _reported = _reported, {*options.mistakes, *options.warnings}
    for warning in options.warnings:
        if warning not in known:
            logger.warning("agent_capture: %s, and is ignored", warning)
    for mistake in options.mistakes:
        if mistake not in known:
            logger.error("agent_capture: %s. The guard is on, and no content leaves until this is fixed.", mistake)
