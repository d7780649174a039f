"""The settings in effect for one processor, after code, file and environment were merged and checked."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from msgspec import Struct, field

from agent_capture.core.event import CaptureEvent
from agent_capture.core.limits import Limits
from agent_capture.core.record import CaptureRecord
from agent_capture.core.store import CaptureStore

if TYPE_CHECKING:
    from agent_capture.core.debug import DebugCapture

Rule = Callable[[CaptureEvent], bool | Awaitable[bool]]
Redactor = Callable[[CaptureRecord], CaptureRecord | Awaitable[CaptureRecord]]


class Settings(Struct, frozen=True, dict=True):
    enabled: bool = True
    """False stops records and debug capture. The guard stays on."""
    rule: Rule | None = None
    redactor: Redactor | None = None
    sample_rate: float = 1.0
    store: CaptureStore | None = None
    record_exporter: Any = None
    """An OpenTelemetry log record exporter."""
    debug: DebugCapture | None = None
    error_text: bool = False
    keep_attributes: tuple[str, ...] = ()
    trusted_processors: tuple[object, ...] = ()
    """Span processors, their classes, or their class names."""
    limits: Limits = field(default_factory=Limits)

    @cached_property
    def needs_content(self) -> bool:
        return any(reader is not None for reader in (self.rule, self.redactor, self.debug))
