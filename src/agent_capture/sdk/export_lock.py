"""Takes turns with one of the SDK's batch processors at its exporter, which only one thread may call at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_PATIENCE_SECONDS = 0.1

# The locks that records have waited too long for, and whether the processor has sent a batch of its own since.
# A fork replaces the locks, so a child inherits no claim.
_claims: dict[object, bool] = {}


@contextmanager
def turn_at_exporter(batch_processor: Any) -> Iterator[None]:
    """Hold a batch processor's export lock. With None for the processor, there is none to hold."""
    if batch_processor is None:
        yield
        return
    lock = batch_processor._export_lock
    while not lock.acquire(timeout=_PATIENCE_SECONDS):
        _claims.setdefault(lock, False)
    was_stopped = _claims.pop(lock, False)
    try:
        yield
    finally:
        lock.release()
        if was_stopped:
            batch_processor._worker_awaken.set()


def giving_way(should_export: Callable[[Any, Any, int], bool]) -> Callable[[Any, Any, int], bool]:
    """Wrap the test of a batch processor's export loop, so that it stops after one more batch when records wait."""

    def should_export_now(batch_processor: Any, strategy: Any, batches_sent: int) -> bool:
        lock = batch_processor._export_lock
        # A flush or a shutdown has to send all.
        if lock in _claims and strategy.name != "EXPORT_ALL":
            if _claims[lock]:
                return False
            _claims[lock] = True
        return should_export(batch_processor, strategy, batches_sent)

    return should_export_now
