"""Counting bytes against the memory limit."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from agent_capture.background import Lock
from agent_capture.core.json_values import memory_size
from agent_capture.core.limits import Limits
from agent_capture.readers.registry import Registry

# Names, ids and finish reasons are smaller than this.
_MAX_STRUCTURE_BYTES = 256


class Quota:
    """A number of bytes that may be held. What it holds also counts in the quota that it is `part_of`."""

    def __init__(self, limit: int, lock: Lock | None = None, part_of: Quota | None = None) -> None:
        self.limit = limit
        self.held = 0
        self.lock = lock or Lock()
        self._part_of = part_of

    def part(self, limit: int) -> Quota:
        """A share of this quota, with a limit of its own."""
        return Quota(limit, self.lock, self)

    def take(self, size: int, *, force: bool = False) -> bool:
        """Hold `size` more bytes if they fit, or if forced. Returns whether they are held."""
        with self.lock:
            if self.held + size > self.limit and not force:
                return False
            self.add(size)
            return True

    def release(self, size: int) -> None:
        with self.lock:
            self.add(-size)

    def add(self, size: int) -> None:
        """Hold `size` more bytes, or fewer, whatever the limit. The caller holds the lock."""
        self.held += size
        if self._part_of is not None:
            self._part_of.held += size


class Budget(Quota):
    """The memory of one set-up. Content gets 7/8 of it, and the rest is for the structure of queued runs."""

    STEP_BYTES = 1536
    """What a finished span holds besides its content."""

    def __init__(self, limits: Limits, lock: Lock | None = None) -> None:
        super().__init__(limits.max_memory_bytes, lock)
        self.set_limits(limits)

    def set_limits(self, limits: Limits) -> None:
        self.limits = limits
        self.limit = limits.max_memory_bytes
        self.spare_bytes = self.limit // 8
        self.content_limit = self.limit - self.spare_bytes

    def reset(self) -> None:
        """Hold nothing, as in a forked child."""
        self.held = 0

    def take_content(self, size: int) -> bool:
        """Hold `size` more bytes of content, if they fit."""
        with self.lock:
            if size > 0 and self.held + size > self.content_limit:
                return False
            self.held += size
            return True


def structure_in(attributes: Mapping[str, Any], registry: Registry) -> dict[str, Any]:
    """Return the attributes that a span keeps when it gives up its content."""
    content = (*registry.content_prefixes, *registry.content_keys)
    return {
        key: value
        for key, value in dict(attributes).items()
        if memory_size(value) <= _MAX_STRUCTURE_BYTES and not key.startswith(content)
    }
