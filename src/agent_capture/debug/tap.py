"""Watch model calls in httpx and httpx2. Of a request, only the method, the path and the body are read."""

import contextlib
import functools
import os
import re
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from types import ModuleType
from typing import Any

import wrapt

from agent_capture.debug.exchange import Exchange

Listener = Callable[[bytes], Exchange | None]
"""Is given a request's body, and returns the exchange to write to if it wants this one."""
_Split = Callable[[bytes], int]
"""Where the last piece of a chunk starts, or 0."""

_PACKAGES = ("httpx", "httpx2")
# Called once for each retry and redirect, and above the transport, which may be aiohttp.
_SEAM = "_send_single_request"
_MODEL_PATH = re.compile(
    r"(/chat/completions|/responses|/v1/messages|:(generateContent|streamGenerateContent|rawPredict|streamRawPredict))/?$"
)
_CLOSING_EVENT = re.compile(rb"data: ?\[DONE]|event: ?(?:message_stop|response\.completed)\b")
_GZIP_FLUSH = b"\x00\x00\xff\xff"
# More than gzip writes after the end of its text.
_GZIP_TAIL_BYTES = 24

_lock = threading.RLock()
_listeners: tuple[Listener, ...] = ()
_patches: dict[type, tuple[Any, Any]] = {}
_awaited: set[str] = set()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def listen(listener: Listener) -> None:
    """Patch the packages that are imported, and the others when they are."""
    global _listeners
    with _lock:
        _listeners += (listener,)
        packages = set(_PACKAGES) - _awaited
        _awaited.update(packages)
    for package in packages:
        wrapt.register_post_import_hook(_patch, package)


def stop_listening(listener: Listener) -> None:
    global _listeners
    with _lock:
        _listeners = tuple(other for other in _listeners if other != listener)
        if _listeners:
            return
        for client, (original, wrapper) in list(_patches.items()):
            # Under somebody else's later patch ours has to stay, and passes calls through.
            if vars(client).get(_SEAM) is wrapper:
                setattr(client, _SEAM, original)
                del _patches[client]


def _patch(package: ModuleType) -> None:
    with _lock:
        _awaited.discard(package.__name__)
        for name, wrap in (("Client", _wrap_sync), ("AsyncClient", _wrap_async)):
            client: Any = getattr(package, name, None)
            if _listeners and hasattr(client, _SEAM) and client not in _patches:
                original = getattr(client, _SEAM)
                wrapper = functools.wraps(original)(wrap(original))
                setattr(client, _SEAM, wrapper)
                _patches[client] = original, wrapper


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
    # A streamed upload has no `content`. Its turn is served by the span.
    with contextlib.suppress(Exception):
        if request.method == "POST" and _MODEL_PATH.search(request.url.path):
            return [exchange for listener in _listeners if (exchange := listener(request.content))]
    return []


def _fail(exchanges: list[Exchange]) -> None:
    for exchange in exchanges:
        exchange.end(failed=True)


def _follow(exchanges: list[Exchange], response: Any, tee: Callable[[Any, Exchange, _Split], Any]) -> None:
    for exchange in exchanges:
        try:
            if not response.is_success:
                exchange.end(failed=True)
            elif response.is_stream_consumed:
                exchange.add(response.content)
                exchange.end(exhausted=True)
            else:
                if encoding := response.headers.get("content-encoding"):
                    exchange.inflate = functools.partial(_inflate, type(response), encoding)
                is_gzip_stream = encoding == "gzip" and "event-stream" in response.headers.get("content-type", "")
                response.stream = tee(response.stream, exchange, _gzip_tail if is_gzip_stream else _closing_event)
        except Exception:
            exchange.end(failed=True)


def _inflate(response_class: Any, encoding: str, chunks: list[bytes]) -> Iterator[bytes]:
    """The client's own decoders know each encoding that it asked for."""
    yield from response_class(200, headers={"content-encoding": encoding}, content=iter(chunks)).iter_bytes()


def _closing_event(chunk: bytes) -> int:
    before, gap, last = chunk.rstrip().rpartition(b"\r\n\r\n" if chunk.endswith(b"\r\n") else b"\n\n")
    return len(before) + len(gap) if _CLOSING_EVENT.match(last) else 0


def _gzip_tail(chunk: bytes) -> int:
    """A chunk that ends in a flush is not the last, and is left as the server sent it."""
    return 0 if chunk.endswith(_GZIP_FLUSH) or len(chunk) <= 2 * _GZIP_TAIL_BYTES else len(chunk) - _GZIP_TAIL_BYTES


class _Tee(wrapt.ObjectProxy):  # type: ignore[misc,type-arg,unused-ignore]
    """A proxy, as each package checks for its own stream class and reads attributes from it."""

    def __init__(self, stream: Any, exchange: Exchange, split: _Split) -> None:
        super().__init__(stream)
        self._self_exchange, self._self_split = exchange, split

    def _pieces(self, chunk: bytes) -> Iterator[bytes]:
        """Hand a stream's end over by itself.

        Clients close a stream at its closing event. Only their asking for that tells a stream that was read from one
        that arrived in a single chunk and was abandoned.
        """
        if at := self._self_split(chunk):
            self._self_exchange.add(head := chunk[:at], is_head=True)
            yield head
        self._self_exchange.add(rest := chunk[at:])
        yield rest


class _SyncTee(_Tee):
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
