"""A pipeline under test. Its spans end in the SDK's batch processor, and are encoded as OTLP and discarded."""

import re
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExportResult
from opentelemetry.sdk.trace.sampling import Sampler

from benchmarks.harness.receiver import Receiver
from benchmarks.harness.spans import Calls, genai, play, without_payload
from benchmarks.harness.workload import Step

SCOPE = "benchmark"
EMAIL_MASK = "EMAIL"
"""Part of what replaces an address, in this mask and in the built-in one."""

mask_emails = partial(re.compile(r"[A-Za-z0-9._%+-]+@[A-Za-z0-9.-]+\.[A-Za-z]{2,}").sub, f"[{EMAIL_MASK}]")


class Sink:
    """A span or log exporter. It counts what it encodes, and keeps the bytes only when asked."""

    def __init__(self, encode: Callable[..., Any] = encode_spans, success: Any = SpanExportResult.SUCCESS) -> None:
        self._encode, self._success = encode, success
        self.count = 0
        self._kept: bytearray | None = None

    @contextmanager
    def keeping(self) -> Iterator[bytearray]:
        """What is exported during the block."""
        self._kept = bytearray()
        yield self._kept
        self._kept = None

    def export(self, batch: Sequence[Any]) -> Any:
        request = self._encode(batch).SerializeToString()
        self.count += len(batch)
        if self._kept is not None:
            self._kept += request
        return self._success

    def force_flush(self, timeout_millis: float = 0) -> bool:
        return True

    def shutdown(self, timeout_millis: float = 0) -> None:
        pass


@dataclass
class Pipeline:
    provider: Any
    spans: Sink
    logs: Sink | Receiver = field(default_factory=Sink)
    prepare: Callable[[Step], Calls] = genai
    play: Callable[[Calls], None] | None = None
    """By default, through a tracer of `provider`."""
    logger_provider: Any = None
    processor: Any = None
    """Ours, where it is installed."""
    exports_payloads: bool = False
    """Whether the spans should still hold their texts."""
    masks: bool = True
    """Whether every e-mail address should be gone."""
    records: str | None = None
    """The `content` of the record that each run should give, if it should give one."""

    def __post_init__(self) -> None:
        self.tracer = self.provider.get_tracer(SCOPE)
        self.play = self.play or partial(play, self.tracer)

    def flush(self) -> None:
        for provider in (self.provider, self.logger_provider):
            if provider is not None and provider.force_flush() is False:
                raise RuntimeError("the flush timed out")


@cache
def _listener() -> socket.socket:
    return socket.create_server(("127.0.0.1", 0))


def loopback_url() -> str:
    """An address of our own, for clients that are never meant to be called but would default to another."""
    return f"http://127.0.0.1:{_listener().getsockname()[1]}"


def exporting(provider: TracerProvider) -> Sink:
    sink = Sink()
    provider.add_span_processor(BatchSpanProcessor(sink))
    return sink


def floor() -> Pipeline:
    provider = TracerProvider()
    return Pipeline(provider, exporting(provider), prepare=without_payload)


def plain(sampler: Sampler | None = None) -> Pipeline:
    provider = TracerProvider(sampler)
    return Pipeline(provider, exporting(provider), exports_payloads=True, masks=False)
