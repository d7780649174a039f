"""The memory that open and queued runs may hold."""

from agent_capture.background import Lock
from agent_capture.core.limits import Limits


class Budget:
    """Content stops being taken at 7/8 of the limit. The rest is for the structure of queued runs."""

    STEP_BYTES = 1536
    """What a finished span holds besides its content."""

    def __init__(self, limits: Limits, lock: Lock) -> None:
        self.set_limits(limits)
        self.reset(lock)

    def reset(self, lock: Lock) -> None:
        self.lock = lock
        self.held = 0
        self.pressed = False
        """Content was refused since the tracker last looked."""

    def set_limits(self, limits: Limits) -> None:
        self.limits = limits
        self.spare_bytes = limits.max_memory_bytes // 8
        self.content_limit = limits.max_memory_bytes - self.spare_bytes

    @property
    def half_full(self) -> bool:
        return self.held > self.limits.max_memory_bytes // 2

    def take_content(self, size: int) -> bool:
        with self.lock:
            if size > 0 and self.held + size > self.content_limit:
                self.pressed = True
                return False
            self.held += size
            return True

    def take(self, size: int) -> bool:
        with self.lock:
            if self.held + size > self.limits.max_memory_bytes:
                return False
            self.held += size
            return True

    def release(self, size: int) -> None:
        with self.lock:
            self.held -= size
