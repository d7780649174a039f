"""Sends guarded requests to the next hop, and turns what it says into the answer for our own client."""

from __future__ import annotations

import asyncio
import math
import traceback
from collections.abc import Mapping
from typing import NamedTuple

import aiohttp

from agent_capture.otlp.client import Outcome, read_http_reply
from agent_capture.version import __version__

_TIMEOUT_SECONDS = 10.0
_MAX_REPLY_BYTES = 64 * 1024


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


class NextHop:
    """An OTLP/HTTP receiver at a base URL. It must be made, used and closed in one event loop."""

    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        self._url = url.rstrip("/")
        self._session = aiohttp.ClientSession(
            headers={"user-agent": f"otel-agent-capture/{__version__}", **headers},
            timeout=aiohttp.ClientTimeout(_TIMEOUT_SECONDS),
            # The memory limit bounds how many requests are on their way.
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def close(self) -> None:
        await self._session.close()

    async def send(self, signal: str, content_type: str, body: bytes) -> Answer:
        url, headers = f"{self._url}/v1/{signal}", {"content-type": content_type}
        try:
            async with self._session.post(url, data=body, headers=headers, allow_redirects=False) as response:
                reply_body = await _head_of(response.content)
        except (aiohttp.ClientError, asyncio.TimeoutError, OSError) as error:
            # aiohttp's frames and its error refer to each other. In an outage, that would keep each body in memory.
            traceback.clear_frames(error.__traceback__)
            return unavailable(f"the next hop did not answer ({type(error).__name__})")

        reply = read_http_reply(response.status, response.headers, reply_body)
        is_refusal = reply.outcome is not Outcome.RETRY and 400 <= response.status < 500
        if reply.outcome is Outcome.ACCEPTED or is_refusal:
            status = response.status if is_refusal else 200
            return Answer(status, body=reply_body, content_type=response.content_type)
        # That includes a redirect. Handed back, it would lead the client around the guard, or look like a success.
        return unavailable(f"the next hop answered: {reply.reason}", reply.retry_after)


async def _head_of(stream: aiohttp.StreamReader) -> bytes:
    try:
        return await stream.readexactly(_MAX_REPLY_BYTES)
    except asyncio.IncompleteReadError as whole:
        return whole.partial
