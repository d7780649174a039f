"""The interface of a place that keeps records."""

from collections.abc import Sequence
from datetime import datetime
from typing import Protocol, runtime_checkable

from agent_capture.core.record import CaptureRecord


@runtime_checkable
class CaptureStore(Protocol):
    """Keeps records. The processor calls it on its own event loop: started once, and closed at exit."""

    async def start(self) -> None: ...

    async def close(self) -> None: ...

    async def append(self, record: CaptureRecord) -> None: ...

    async def list(self, *, since: datetime | None = None, limit: int = 100) -> Sequence[CaptureRecord]:
        """Records captured at or after `since` (naive means UTC), last appended first."""
        ...
