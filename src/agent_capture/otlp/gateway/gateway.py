"""The gateway apart from its listeners: each request is guarded and forwarded, and its spans wait for their run."""

from __future__ import annotations

import asyncio
import hmac
import logging
import math
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import aiohttp

from agent_capture.guard.guard import Guard
from agent_capture.guard.run_errors import RunErrors
from agent_capture.otlp.client import Outcome, read_http_reply
from agent_capture.otlp.gateway.export_requests import MAX_ITEMS, MAX_PARTS, Signal, TooManyItemsError
from agent_capture.otlp.gateway.guarding import RequestGuard
from agent_capture.otlp.gateway.waiting import WaitingTraces
from agent_capture.otlp.spans import Log, Span
from agent_capture.pipeline.budget import Budget, Quota
from agent_capture.pipeline.counters import Counters
from agent_capture.pipeline.pipeline import Pipeline
from agent_capture.readers.registry import registered
from agent_capture.settings import Settings
from agent_capture.version import __version__

_NEXT_HOP_SECONDS = 10.0
_MAX_REPLY_BYTES = 64 * 1024
UPLOAD_SECONDS = 30.0
"""How long a client may take over one request's body."""
GRACE_SECONDS = 12.0
"""How long a listener that stops waits for the requests that it has received."""
REQUEST_BYTES = 16 * 1024
"""What a request in progress holds besides its body."""

_TRACES_AT_A_TIME = 200
_IDLE_SECONDS = 0.05
_WAIT_SECONDS = 5.0
_DRAIN_SECONDS = 15.0
_AI_SPANS_BEFORE_WARNING = 20

logger = logging.getLogger("agent_capture")


class Answer(NamedTuple):
    """The answer to an export request, in HTTP's terms."""

    status: int
    reason: str = ""
    """Why we refuse the request ourselves. It quotes nothing of it."""
    body: bytes = b""
    """The next hop's own reply."""
    content_type: str = ""
    retry_after: int = 0
    """In seconds."""


def unavailable(reason: str, retry_after: float | None = None) -> Answer:
    """Return the answer that OTLP exporters retry. They do not retry a 500."""
    return Answer(503, reason, retry_after=math.ceil(min(retry_after or 1, 3600)))


BUSY = unavailable("the gateway is busy")
TOO_SLOW = unavailable("the request took too long to arrive")
UNAUTHORIZED = Answer(401, "a bearer token is needed")


class NextHop:
    """The OTLP/HTTP receiver that gets the guarded requests. It must be made, used and closed in one event loop."""

    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        self._url = url.rstrip("/")
        self._session = aiohttp.ClientSession(
            headers={"user-agent": f"otel-agent-capture/{__version__}", **headers},
            timeout=aiohttp.ClientTimeout(_NEXT_HOP_SECONDS),
            # The memory limit bounds how many requests are on their way.
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def close(self) -> None:
        await self._session.close()

    async def send(self, signal: str, content_type: str, body: bytes) -> Answer:
        """Send a request, and turn what the next hop says into the answer for our own client."""
        url, headers = f"{self._url}/v1/{signal}", {"content-type": content_type}
        try:
            async with self._session.post(url, data=body, headers=headers, allow_redirects=False) as response:
                reply_body = await _head_of(response.content)
        except (aiohttp.ClientError, asyncio.TimeoutError, OSError) as error:
            _clear_frames(error)
            return unavailable(f"the next hop did not answer ({type(error).__name__})")

        reply = read_http_reply(response.status, response.headers, reply_body)
        if reply.outcome is Outcome.ACCEPTED:
            return Answer(200, body=reply_body, content_type=response.content_type)
        if reply.outcome is not Outcome.RETRY and 400 <= response.status < 500:
            return Answer(response.status, body=reply_body, content_type=response.content_type)
        # That includes a redirect. Handed back, it would lead the client around the guard, or look like a success.
        return unavailable(f"the next hop answered: {reply.reason}", reply.retry_after)


def _clear_frames(error: BaseException | None) -> None:
    """Drop the local variables in the tracebacks of an error and its causes.

    aiohttp's frames and its errors refer to each other. In an outage, that would keep each body in memory.
    """
    cleared: list[BaseException] = []
    while error is not None and error not in cleared:
        traceback.clear_frames(error.__traceback__)
        cleared.append(error)
        error = error.__cause__


async def _head_of(stream: aiohttp.StreamReader) -> bytes:
    try:
        return await stream.readexactly(_MAX_REPLY_BYTES)
    except asyncio.IncompleteReadError as whole:
        return whole.partial


@dataclass(frozen=True)
class GatewayOptions:
    """What the gateway needs besides the settings that it shares with `install()`."""

    forward: str = field(repr=False)
    forward_headers: Mapping[str, str] = field(repr=False)
    token: str | None = field(repr=False)
    quiet_seconds: float
    passed_services: tuple[str, ...]
    max_request_bytes: int


class Gateway:
    """Handles the export requests of all listeners. It is made and used in one event loop.

    Of the memory limit, a quarter is for requests in progress and a sixteenth for the ids of closed traces. Waiting
    spans and the pipeline share the rest.
    """

    def __init__(self, settings: Settings, options: GatewayOptions) -> None:
        memory = settings.limits.max_memory_bytes
        settings = replace(settings, limits=replace(settings.limits, max_memory_bytes=memory * 11 // 16))
        registry = registered()
        self.max_request_bytes = options.max_request_bytes
        self.in_progress = Quota(max(memory // 4, options.max_request_bytes + REQUEST_BYTES))
        self._answers: Counter[tuple[str, int]] = Counter()
        """How many requests of each signal were answered with each status."""
        self.give_up_oldest_upload: Callable[[], bool] = lambda: False
        """Set by the listener whose unfinished uploads are `in_progress`. It returns False if there is none."""
        self._token = options.token
        self._has_warned = False
        self._makes_records = settings.enabled and bool(settings.rule or settings.sample_rate or settings.hold)
        self._counters = Counters()
        self._budget = Budget(settings.limits)
        self._guard = Guard(registry, RunErrors(), settings.keep_attributes, everywhere=True)
        self._request_guard = RequestGuard(self._guard, options.passed_services, self._count_guard_fault)
        self._next_hop = NextHop(options.forward, options.forward_headers)
        self._pipeline = Pipeline(self._counters, self._budget)
        self._waiting = WaitingTraces(
            settings,
            options.quiet_seconds,
            memory // 16,
            registry,
            self._guard,
            self._budget,
            self._counters,
            self._pipeline.submit,
        )
        self._pipeline.configure(settings)
        self._pipeline.start()
        self._closing = asyncio.create_task(self._keep_closing_runs())

    def admits(self, authorization: str) -> bool:
        """Return whether a request with this `Authorization` header may be served."""
        if self._token is None:
            return True
        scheme, _, token = authorization.partition(" ")
        given = token.strip().encode(errors="replace")
        return scheme.lower() == "bearer" and hmac.compare_digest(given, self._token.encode())

    def guard(self, signal: Signal, content_type: str, body: bytes) -> bytes | Answer:
        """Hold a request's originals, and return what may be forwarded of it, or else the refusal."""
        try:
            guarded = self._request_guard.apply(signal, content_type, body)
        except TooManyItemsError:
            return Answer(413, f"the request is too large: over {MAX_ITEMS} items, or {MAX_PARTS} parts of items")
        except (ValueError, RecursionError) as error:
            cause = str(error) if isinstance(error, ValueError) else "nested too deeply"
            return Answer(400, f"the request cannot be parsed: {cause}")
        except Exception as error:
            self._count_guard_fault(error)
            return unavailable("the gateway failed")
        # They are held even if the next hop fails, so that a run stays whole however its retries are spread.
        try:
            if self._makes_records:
                self._hold(signal, guarded.originals)
        except Exception as error:
            self._counters.problem("internal_error", type(error).__name__)
        return guarded.body

    async def answer(self, signal: Signal, content_type: str, guarded: bytes | Answer) -> Answer:
        """Forward a guarded request, or take the refusal that stands in its place. Count and return the answer."""
        answer = guarded if isinstance(guarded, Answer) else await self._forward(signal, content_type, guarded)
        self._answers[signal, answer.status] += 1
        return answer

    async def drain(self) -> None:
        """Close every run with the spans that have come, and deliver the records. No request may be in progress."""
        self._closing.cancel()
        while await self._close_some(self._waiting.close_any):
            pass
        self._warn_if_no_runs()
        await asyncio.to_thread(self._pipeline.begin_shutdown(), _DRAIN_SECONDS)
        await self._next_hop.close()

    def metrics(self) -> Iterator[tuple[str, dict[str, object], int]]:
        """Yield the name, labels and value of each figure."""
        stats = self._counters.snapshot(len(self._waiting), self._budget.held + self.in_progress.held)
        for (signal, status), count in sorted(self._answers.items()):
            yield "requests_total", {"signal": signal, "status": status}, count
        yield "runs_seen_total", {}, stats.runs_seen
        yield "runs_not_selected_total", {}, stats.not_selected
        yield "records_emitted_total", {}, stats.emitted
        for reason, count in stats.dropped.items():
            yield "runs_dropped_total", {"reason": reason}, count
        for reason, count in stats.problems.items():
            yield "problems_total", {"reason": reason}, count
        yield "runs_pending", {}, stats.pending
        yield "waiting_traces", {}, stats.open_runs
        yield "held_bytes", {}, stats.held_bytes

    async def _forward(self, signal: Signal, content_type: str, guarded: bytes) -> Answer:
        """Send a guarded request to the next hop. Unfinished uploads are given up if it needs their memory."""
        size = len(guarded) + REQUEST_BYTES
        while not self.in_progress.take(size, force=not self.in_progress.held):
            if not self.give_up_oldest_upload():
                return BUSY
        try:
            answer = await self._next_hop.send(signal, content_type, guarded)
        finally:
            self.in_progress.release(size)
        if answer.status != 200:
            self._counters.problem("not_forwarded", answer.reason or f"HTTP {answer.status}")
        return answer

    def _hold(self, signal: Signal, originals: list[Span | Log]) -> None:
        """Keep the unguarded spans, or AI log records, until their runs are closed."""
        if signal == "logs":
            originals = [log for log in originals if isinstance(log, Log) and self._belongs_to_a_run(log)]
        self._waiting.add(originals, time.monotonic())

    def _belongs_to_a_run(self, log: Log) -> bool:
        """Return whether a log record may hold a run's content. If it is feedback, hand that to the pipeline."""
        feedback = log.feedback()
        if feedback is not None:
            self._pipeline.feedback(feedback)
            return False
        return bool(log.span_id) and not log.is_redacted and self._guard.is_ai_log(log.entry())

    async def _keep_closing_runs(self) -> None:
        warn_at = time.monotonic() + 60
        while True:
            if not await self._close_some(self._waiting.close_next):
                await asyncio.sleep(_IDLE_SECONDS)
            if time.monotonic() > warn_at:
                self._warn_if_no_runs()

    async def _close_some(self, close_one: Callable[[float], bool]) -> bool:
        """Close a few traces, and wait until their runs are through the rule and the redactor. False if none was due.

        Waiting spans are packed and closed runs are not, so a slow rule must hold them back here.
        """
        now = time.monotonic()
        closed = 0
        while closed < _TRACES_AT_A_TIME:
            try:
                if not close_one(now):
                    break
            except Exception as error:
                self._counters.problem("internal_error", type(error).__name__)
            closed += 1
        if closed:
            await asyncio.to_thread(self._pipeline.begin_storing(), _WAIT_SECONDS)
        return bool(closed)

    def _warn_if_no_runs(self) -> None:
        if self._has_warned or self._waiting.ai_spans_without_run < _AI_SPANS_BEFORE_WARNING:
            return
        self._has_warned = True
        if not self._counters.snapshot(0, 0).runs_seen:
            logger.warning(
                "agent_capture: %d AI spans have come, and no agent or workflow span around them, so there is no "
                "record. With --bare-calls, the model calls under one outermost span are a run.",
                self._waiting.ai_spans_without_run,
            )

    def _count_guard_fault(self, error: Exception) -> None:
        self._counters.problem("guard_error", type(error).__name__)
