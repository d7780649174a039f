"""Every change that this library makes to other people's code, with its reason.

This file says what is replaced and why, and does the replacing. What a replacement does stands with the feature that
needs it, which calls `apply`. The gates are no patches: they belong to one provider each, and end with it.
The patches that last only while a test replays a case are listed in `evals/replay/patches.py`.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from types import FunctionType, ModuleType
from typing import Any

Wrap = Callable[[Any], Any]
"""Is given the original attribute, and returns what takes its place."""

ALL: list[Patch] = []

_ABSENT: Any = object()
# It lost its underscore in 1.46.
_LOGS = "logs" if find_spec("opentelemetry.sdk.logs") else "_logs"


class Patch:
    """One attribute of another package's module or class, which we replace while we need to.

    Args:
        target: `module:Class.attribute` or `module:attribute`.
        reason: Why no public hook will do.
        lasting: The guard needs it, and the guard stays on after shutdown. So `undo_all` leaves it in place.
        adds: The attribute need not exist. The original is then None.
    """

    def __init__(self, target: str, reason: str, *, lasting: bool = False, adds: bool = False) -> None:
        self.target = target
        self.reason = reason
        self.lasting = lasting
        self._adds = adds
        self._module, _, path = target.partition(":")
        *self._owners, self._name = path.split(".")
        self._wrap: Wrap | None = None
        self._awaits_import = False
        self._owner: Any = None
        self._own_original: Any = _ABSENT
        self._replacement: Any = None
        ALL.append(self)

    @property
    def is_applied(self) -> bool:
        """Whether the replacement is in place. It is not if the target is not imported, or this version lacks it."""
        return self._owner is not None

    def apply(self, wrap: Wrap) -> None:
        """Replace the attribute now, or as soon as its module is imported. A second call does nothing."""
        self._wrap = wrap
        module = sys.modules.get(self._module)
        if module is not None:
            self._replace(module)
        elif not self._awaits_import:
            # Not at the top: most programs never wait for a module, and wrapt takes about 50 ms to import.
            import wrapt

            self._awaits_import = True
            wrapt.register_post_import_hook(self._replace, self._module)

    def undo(self) -> None:
        """Put the original back. Under somebody else's later patch ours has to stay, and must pass calls through."""
        self._wrap = None
        owner = self._owner
        if owner is None or vars(owner).get(self._name) is not self._replacement:
            return
        if self._own_original is _ABSENT:
            delattr(owner, self._name)
        else:
            setattr(owner, self._name, self._own_original)
        self._owner = None

    @contextmanager
    def applied(self, wrap: Wrap) -> Iterator[None]:
        """Replace the attribute for the length of a block."""
        self.apply(wrap)
        try:
            yield
        finally:
            self.undo()

    def _replace(self, module: ModuleType) -> None:
        """Put the replacement in place in an imported module, unless this version lacks the target."""
        self._awaits_import = False
        if self._wrap is None or self.is_applied:
            return
        owner: Any = module
        for name in self._owners:
            owner = getattr(owner, name, None)
        original = inspect.getattr_static(owner, self._name, None)
        if owner is None or (original is None and not self._adds):
            return
        replacement = self._wrap(original)
        if isinstance(replacement, FunctionType) and callable(original):
            functools.update_wrapper(replacement, original)
        self._owner, self._replacement = owner, replacement
        self._own_original = vars(owner).get(self._name, _ABSENT)
        setattr(owner, self._name, replacement)


def undo_all() -> None:
    """Undo every patch that the guard does not need. Called when the last set-up closes."""
    for patch in ALL:
        if not patch.lasting:
            patch.undo()


# The guard

SAMPLER = Patch(
    "opentelemetry.sdk.trace:Tracer.sampler",
    "Each tracer keeps the sampler and limits that it was made with. This finds the gate of its provider, whenever "
    "that was made, and has unsampled runs recorded.",
    lasting=True,
    adds=True,
)
SAMPLER_IN_EFFECT = Patch(
    "opentelemetry.sdk.trace:Tracer._agent_capture_sampler",
    "The other half of that, which runs once for each tracer.",
    lasting=True,
    adds=True,
)
TRACER = Patch(
    "opentelemetry.sdk.trace:Tracer.__init__",
    "A new tracer is the first sign of a library that needs a patch, or whose spans come late.",
    lasting=True,
)
ON_ENDINGS = tuple(
    Patch(
        f"opentelemetry.sdk.trace:{kind}MultiSpanProcessor._on_ending",
        "A span that was open before the guard came needs its provider's gate too.",
        lasting=True,
    )
    for kind in ("Synchronous", "Concurrent")
)
END = Patch(
    "opentelemetry.sdk.trace:Span.end",
    "The same on SDK 1.39, which has no `_on_ending`.",
    lasting=True,
)
RECORD_EXCEPTION = Patch(
    "opentelemetry.sdk.trace:Span.record_exception",
    "A processor is given only an exception's text, and the guard follows the exception itself.",
    lasting=True,
)
SET_STATUS = Patch(
    "opentelemetry.sdk.trace:Span.set_status",
    "A status text may be logged before its span ends.",
    lasting=True,
)
LOGGER_PROVIDER = Patch(
    f"opentelemetry.sdk.{_LOGS}._internal:LoggerProvider.__init__",
    "A LoggerProvider that is made later gets its gate, and may take the records.",
    lasting=True,
)
SET_LOGGER_PROVIDER = Patch(
    f"opentelemetry.{_LOGS}._internal:_set_logger_provider",
    "So does one that is made global later.",
    lasting=True,
)
EMIT = Patch(
    f"opentelemetry.sdk.{_LOGS}._internal:Logger.emit",
    "A LoggerProvider that was made earlier is listed nowhere, and is found when it is first used.",
    lasting=True,
)
LOGFIRE_PENDING_SPAN = Patch(
    "logfire._internal.tracer:PendingSpanProcessor.on_start",
    "Logfire exports a copy of each open span, before that has shown whether it is AI telemetry.",
    lasting=True,
)
LANGFUSE_MEDIA = Patch(
    "langfuse._client.span:LangfuseObservationWrapper._process_media_in_attribute",
    "Langfuse uploads the images, audio and files in an input or output by itself, past every processor.",
    lasting=True,
)
MLFLOW_FINISHED_SPAN = Patch(
    "mlflow.entities.span:LiveSpan.to_immutable_span",
    "MLflow keeps each live span from its start, and sends that to its tracking server, not the one that it is given.",
    lasting=True,
)
MLFLOW_LOG_SPANS = Patch(
    "mlflow.tracing.client:TracingClient.log_spans",
    "It also sends those live spans one by one.",
    lasting=True,
)
CREWAI_ROLES = Patch(
    "crewai.agents.agent_builder.base_agent:BaseAgent.interpolate_inputs",
    "CrewAI fills a user's input into an agent's role, and no span has the role as it was written.",
    lasting=True,
)

# Capture

RAISE_SIGNAL = Patch(
    "signal:raise_signal",
    "uvicorn ends by raising SIGTERM again, which skips every exit hook. Queued records are flushed first.",
)
EXIT = Patch(
    "os:_exit",
    "A forked or pool process ends with this, which skips every exit hook. There, queued records are flushed first.",
)
LOG_PROCESSOR_EMITS = tuple(
    Patch(
        f"opentelemetry.sdk.{_LOGS}.export:{processor}.on_emit",
        "Records are taken off here, after the application's filters, and sent from a queue of their own.",
    )
    for processor in ("BatchLogRecordProcessor", "SimpleLogRecordProcessor")
)
BATCH_EXPORT_LOOP = Patch(
    "opentelemetry.sdk._shared_internal:BatchProcessor._should_export_batch",
    "A batch processor keeps its exporter's lock for as long as it has a backlog. This gives waiting records a turn.",
)

# Debug capture

HTTP_SENDS = tuple(
    Patch(f"{package}:Client._send_single_request", "Debug capture reads a model call's request and reply bodies.")
    for package in ("httpx", "httpx2")
)
ASYNC_HTTP_SENDS = tuple(
    Patch(f"{package}:AsyncClient._send_single_request", "The same, for asynchronous clients.")
    for package in ("httpx", "httpx2")
)
