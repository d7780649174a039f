"""Watch model calls in httpx and httpx2. Of a request, only the method, the path and the body are read."""

from __future__ import annotations

import functools
import re
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from typing import Any

import wrapt

from agent_capture import background
from agent_capture.debug.bodies import AWS_EVENT_STREAM, aws_events
from agent_capture.debug.exchange import Exchange
from agent_capture.interrupts import reraise_interrupt, suppress_faults
from agent_capture.sdk import patches

Listener = Callable[[bytes], Exchange | None]
"""Is given a request's body, and returns the exchange to write to if it wants this one."""
_Split = Callable[[bytes], int]
"""Where the last piece of a chunk starts, or 0."""

_MODEL_PATH = re.compile(
    r"""(
        /completions | /responses
      | /v1/messages | :rawPredict | :streamRawPredict | /model/.+/invoke(-with-response-stream)?
      | :generateContent | :streamGenerateContent | /interactions
    )/?$""",
    re.VERBOSE,
)
_CLOSING_EVENT = re.compile(rb"data: ?\[DONE]|event: ?(?:message_stop|(?:response|interaction)\.completed)\b")
_GZIP_FLUSH = b"\x00\x00\xff\xff"
# More than gzip writes after the end of its text.
_GZIP_TAIL_BYTES = 24

_lock = background.Lock()
_listeners: list[Listener] = []


def listen(listener: Listener) -> None:
    """Tell `listener` of each model request. Packages that are not imported yet are patched when they are."""
    with _lock:
        _listeners.append(listener)
    for patch in patches.HTTP_SENDS:
        patch.apply(_wrap_sync)
    for patch in patches.ASYNC_HTTP_SENDS:
        patch.apply(_wrap_async)


def stop_listening(listener: Listener) -> None:
    """Undo `listen`, and the patches with the last listener."""
    with _lock:
        _listeners.remove(listener)
        if _listeners:
            return
        for patch in (*patches.HTTP_SENDS, *patches.ASYNC_HTTP_SENDS):
            patch.undo()


def _wrap_sync(send: Callable[..., Any]) -> Callable[..., Any]:
    def wrapper(client: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        exchanges = _begin(request)
        try:
            response = send(client, request, *args, **kwargs)
        except BaseException:
            _fail(exchanges)
            raise
        _follow(exchanges, response, _SyncTee)
        return response

    return wrapper


def _wrap_async(send: Callable[..., Any]) -> Callable[..., Any]:
    async def wrapper(client: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        exchanges = _begin(request)
        try:
            response = await send(client, request, *args, **kwargs)
        except BaseException:
            _fail(exchanges)
            raise
        _follow(exchanges, response, _AsyncTee)
        return response

    return wrapper


def _begin(request: Any) -> list[Exchange]:
    """Return an exchange for each listener that wants this request."""
    # A streamed upload has no `content`. Its turn is served by the span.
    with suppress_faults():
        if request.method == "POST" and _MODEL_PATH.search(request.url.path):
            exchanges = [listener(request.content) for listener in list(_listeners)]
            return [exchange for exchange in exchanges if exchange is not None]
    return []


def _fail(exchanges: list[Exchange]) -> None:
    for exchange in exchanges:
        exchange.end(failed=True)


def _follow(exchanges: list[Exchange], response: Any, tee: type[_Tee]) -> None:
    """Have the response's bytes written to each exchange, as the application reads them."""
    for exchange in exchanges:
        try:
            if not response.is_success:
                exchange.end(failed=True)
            elif response.is_stream_consumed:
                exchange.add(response.content)
                exchange.end(exhausted=True)
            else:
                _tee_stream(exchange, response, tee)
        except Exception as error:
            exchange.end(failed=True)
            reraise_interrupt(error)


def _tee_stream(exchange: Exchange, response: Any, tee: type[_Tee]) -> None:
    """Put a tee in place of a response's stream, and tell the exchange how its bytes are encoded."""
    encoding = response.headers.get("content-encoding")
    content_type = response.headers.get("content-type", "")
    if encoding:
        exchange.inflate = functools.partial(_inflate, type(response), encoding)
    split: _Split = _closing_event_start
    if content_type.startswith(AWS_EVENT_STREAM):
        exchange.split_events = aws_events
    elif encoding == "gzip" and "event-stream" in content_type:
        split = _gzip_tail_start
    response.stream = tee(response.stream, exchange, split)


def _inflate(response_class: Any, encoding: str, chunks: list[bytes]) -> Iterator[bytes]:
    """Decompress a response's chunks."""
    # The client's own decoders know each encoding that it asked for.
    yield from response_class(200, headers={"content-encoding": encoding}, content=iter(chunks)).iter_bytes()


def _closing_event_start(chunk: bytes) -> int:
    """Return where the event that closes a stream starts in this chunk, or 0 if the chunk does not end with one."""
    separator = b"\r\n\r\n" if chunk.endswith(b"\r\n") else b"\n\n"
    before, gap, last = chunk.rstrip().rpartition(separator)
    if not _CLOSING_EVENT.match(last):
        return 0
    return len(before) + len(gap)


def _gzip_tail_start(chunk: bytes) -> int:
    """Return where to split a chunk so that the end of a gzip stream comes by itself, or 0."""
    # A chunk that ends in a flush is not the last, and is left as the server sent it.
    if chunk.endswith(_GZIP_FLUSH) or len(chunk) <= 2 * _GZIP_TAIL_BYTES:
        return 0
    return len(chunk) - _GZIP_TAIL_BYTES


class _Tee(wrapt.ObjectProxy):  # type: ignore[misc,type-arg,unused-ignore]
    """A response stream that writes each chunk to an exchange.

    It is a proxy, as each package checks for its own stream class and reads attributes from it.
    """

    def __init__(self, stream: Any, exchange: Exchange, split: _Split) -> None:
        super().__init__(stream)
        self._self_exchange, self._self_split = exchange, split

    def _pieces(self, chunk: bytes) -> Iterator[bytes]:
        """Hand a stream's end over by itself.

        Clients close a stream at its closing event. Only their asking for that tells a stream that was read from one
        that arrived in a single chunk and was abandoned.
        """
        split_at = self._self_split(chunk)
        head, tail = chunk[:split_at], chunk[split_at:]
        if head:
            self._self_exchange.add(head, is_head=True)
            yield head
        self._self_exchange.add(tail)
        yield tail


class _SyncTee(_Tee):
    """The tee of a `Client`'s response."""

    def __iter__(self) -> Iterator[bytes]:
        exchange = self._self_exchange
        try:
            for chunk in self.__wrapped__:
                yield from self._pieces(chunk)
        except Exception:
            exchange.end(failed=True)
            raise
        exchange.end(exhausted=True)

    def close(self) -> None:
        self._self_exchange.end()
        self.__wrapped__.close()


class _AsyncTee(_Tee):
    """The tee of an `AsyncClient`'s response."""

    async def __aiter__(self) -> AsyncIterator[bytes]:
        exchange = self._self_exchange
        chunks = aiter(self.__wrapped__)
        try:
            async for chunk in chunks:
                for piece in self._pieces(chunk):
                    yield piece
        except Exception:
            exchange.end(failed=True)
            raise
        finally:
            if isinstance(chunks, AsyncGenerator):
                await chunks.aclose()
        exchange.end(exhausted=True)

    async def aclose(self) -> None:
        self._self_exchange.end()
        await self.__wrapped__.aclose()
