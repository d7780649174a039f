"""The interface that each vocabulary and each framework's quirks implement."""

from collections.abc import Iterable

from agent_capture.model.step import Step


class Reader:
    """Knows one vocabulary or framework. Override what applies."""

    scopes: tuple[str, ...] = ()
    """Instrumentation scopes whose spans and log records are all AI telemetry. `a.b` also covers `a.b.c`."""
    key_prefixes: tuple[str, ...] = ()
    """A span or log record with an attribute, or an event name, that starts with one of these is AI telemetry."""
    safe_keys: frozenset[str] = frozenset()
    """Attributes that never hold content. The guard keeps them."""
    numeric_prefixes: tuple[str, ...] = ()
    """Under these prefixes the guard keeps numbers and booleans."""
    content_prefixes: tuple[str, ...] = ()
    """Attributes that are known to hold content. Under these the guard keeps not even numbers."""
    leaves_runs_open: bool = False
    """The instrumentation never ends a failed run's span, so `supersedes` is asked about spans of its scopes."""

    def is_run(self, step: Step, below: Iterable[Step]) -> bool | None:
        """Whether `step` is an agent or workflow. None: it is still open and has not said yet."""
        return False

    def supersedes(self, step: Step, run: Iterable[Step]) -> bool:
        """Whether `step`, starting directly under an open run's root, shows that run to be over."""
        return False

    def safe_name(self, step: Step) -> str | None:
        """The name to export, where this instrumentation puts users' text in a span's name."""
        return None
