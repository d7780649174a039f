"""Sends log records over OTLP, by HTTP or gRPC, and reports exactly what the receiver did with them.

The SDK's exporters take a redirect or a partial success for a success, and cannot say whether a retry may help.
requests, gRPC and protobuf are slow to import, so that happens when a client is made, on its maker's thread.
"""

from __future__ import annotations

import copy
import encodings.idna  # noqa: F401  Python would import it at the first request, on our thread.
import gzip
import netrc  # noqa: F401  And so would requests.
import re
import time
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from email.utils import mktime_tz, parsedate_tz
from enum import Enum
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit

import msgspec
from opentelemetry import context

from agent_capture import background, lifecycle
from agent_capture.otlp.encoding import LogData, encode_logs
from agent_capture.version import __version__

if TYPE_CHECKING:
    import grpc
    import requests

_TIMEOUT_SECONDS = 10.0
_FIRST_RETRY_SECONDS = 0.25
_LOGS_PATH = "/v1/logs"
_LOGS_METHOD = "/opentelemetry.proto.collector.logs.v1.LogsService/Export"

# The OTLP specification's lists, and HTTP's own time-out.
_RETRY_STATUSES = {408, 429, 502, 503, 504}
_RETRY_CODES = {
    "ABORTED",
    "CANCELLED",
    "DATA_LOSS",
    "DEADLINE_EXCEEDED",
    "OUT_OF_RANGE",
    "RESOURCE_EXHAUSTED",
    "UNAVAILABLE",
}
# gRPC has no code for it. These are the words of its C, Go, Java, Node and Rust servers.
_TOO_LARGE = re.compile("larger than|too large|exceeds (the )?max")
_TAG = re.compile(rb"<[A-Za-z!]")
_COMPRESSORS: dict[str, Callable[[bytes], bytes]] = {"gzip": gzip.compress, "deflate": zlib.compress}
# These say nothing about who receives a request.
_PLAIN_HEADERS = {"accept", "accept-encoding", "connection", "content-encoding", "content-type", "user-agent"}


class Outcome(Enum):
    """What is to be done after one request."""

    ACCEPTED = "accepted"
    RETRY = "retry"
    TOO_LARGE = "too large"
    REFUSED = "refused"


class Reply(NamedTuple):
    """The answer to one request."""

    outcome: Outcome
    reason: str = ""
    """Why it was not accepted. It quotes nothing: a reply may echo content, and a URL may hold a password."""
    rejected: int = 0
    """How many items of an accepted request were turned down. The receiver does not say which."""
    retry_after: float | None = None
    """The seconds that the receiver asks us to wait."""
    answered: bool = True
    """False if no receiver said why. A proxy that closes the connection on a large request looks like this."""


class Client(ABC):
    """Sends log records to one destination."""

    blocks_green_threads = False
    max_records = 512
    """The most that one request should hold."""

    def __init__(self, name: str, identity: str) -> None:
        self.__name__ = name
        """For log lines. It holds no secret."""
        self.identity = identity
        """Equal for one destination in every process. It may hold secrets."""

    @abstractmethod
    def export(self, logs: Sequence[LogData], /) -> Reply:
        """Make one attempt."""

    @abstractmethod
    def close(self) -> None:
        """Let go of the connection."""


class Exported(NamedTuple):
    """What became of a list of log records. Those that were neither accepted nor rejected met the `failure`."""

    accepted: int
    rejected: int
    failure: str


def export_all(client: Client, logs: Sequence[LogData], retry_seconds: float) -> Exported:
    """Send log records while the caller waits. Requests are split if need be, and retried for `retry_seconds`."""
    deadline = time.monotonic() + retry_seconds
    sent = rejected = 0
    count = client.max_records
    pause = _FIRST_RETRY_SECONDS
    while sent < len(logs):
        part = logs[sent : sent + count]
        reply = client.export(part)
        wait = reply.retry_after or pause
        if reply.outcome is Outcome.ACCEPTED:
            sent += len(part)
            rejected += min(reply.rejected, len(part))
        elif reply.outcome is Outcome.TOO_LARGE and len(part) > 1:
            count = (len(part) + 1) // 2
        elif reply.outcome is Outcome.RETRY and time.monotonic() + wait < deadline:
            background.sleep(wait)
            pause *= 2
        else:
            return Exported(sent - rejected, rejected, reply.reason)
    return Exported(sent - rejected, rejected, "")


def connect(endpoint: str, protocol: str = "http/protobuf", headers: Mapping[str, str] | None = None) -> Client:
    """Return a client for the base URL `endpoint`. It takes no address, header or certificate from `OTEL_*`."""
    if protocol not in ("grpc", "http/protobuf"):
        raise ValueError(f"protocol must be 'grpc' or 'http/protobuf', not {protocol!r}")
    url = urlsplit(endpoint)
    if url.scheme not in ("http", "https"):
        raise ValueError("endpoint must be a URL that starts with http:// or https://")
    lowered = {name.lower(): value for name, value in (headers or {}).items()}
    if protocol == "grpc":
        import grpc

        credentials = grpc.ssl_channel_credentials() if url.scheme == "https" else None
        return GrpcClient(url.netloc, tuple(lowered.items()), credentials)

    import requests

    path = url.path.rstrip("/").removesuffix(_LOGS_PATH) + _LOGS_PATH
    own = {"content-type": "application/x-protobuf", "user-agent": f"otel-agent-capture/{__version__}"}
    return HttpClient(url._replace(path=path).geturl(), requests.Session(), own | lowered)


class HttpClient(Client):
    """OTLP over HTTP. It uses the settings of `session`, and connections of its own in each process."""

    def __init__(
        self,
        url: str,
        session: requests.Session,
        headers: Mapping[str, str],
        timeout: float | None = _TIMEOUT_SECONDS,
        **tls: Any,
    ) -> None:
        import opentelemetry.proto.collector.logs.v1.logs_service_pb2  # noqa: F401

        all_headers = {name.lower(): value for name, value in (*session.headers.items(), *headers.items())}
        recipient = all_headers | credentials_of(session, tls.get("cert"))
        super().__init__(_display_name(urlsplit(url).netloc), identity(url, recipient))
        self._url = url
        self._template = session
        self._options = {"headers": dict(headers), "timeout": timeout, "allow_redirects": False, **tls}
        self._found_options: dict[str, Any] = {}
        self._compress = _COMPRESSORS.get(str(all_headers.get("content-encoding")), bytes)
        self._session: requests.Session | None = None
        lifecycle.on_fork(self._forget_connections)

    def export(self, logs: Sequence[LogData]) -> Reply:
        body = self._compress(encode_logs(logs))
        try:
            session = self._session = self._session or self._new_session()
            with instrumentation_suppressed():
                options = self._options | self._found_options
                response = session.post(self._url, data=body, auth=self._netrc_credentials(), **options)
        except ValueError as error:  # A URL or header that cannot be sent.
            return Reply(Outcome.REFUSED, type(error).__name__)
        except Exception as error:
            return Reply(Outcome.RETRY, type(error).__name__, answered=False)
        return read_http_reply(response.status_code, response.headers, response.content)

    def close(self) -> None:
        session, self._session = self._session, None
        if session is not None:
            for adapter in session.adapters.values():
                if _is_pooling(adapter):
                    adapter.close()

    def _new_session(self) -> requests.Session:
        """Copy the template, and read the environment's proxies and certificates now.

        requests would read them for each request, which is a quarter of its cost, and more with many variables.
        """
        session = _with_own_connections(self._template)
        found = session.merge_environment_settings(self._url, {}, None, self._options.get("verify"), None)
        self._found_options = {"proxies": found["proxies"], "verify": found["verify"]}
        session.trust_env = False
        return session

    def _netrc_credentials(self) -> tuple[str, str] | None:
        """Return the `.netrc` credentials that requests would use. They may be rotated, so they are read each time."""
        from requests.utils import get_netrc_auth

        return get_netrc_auth(self._url) if self._template.trust_env and not self._template.auth else None

    def _forget_connections(self) -> None:
        self._session = None


def _with_own_connections(session: requests.Session) -> requests.Session:
    """Return a copy of a session that has its credentials, and shares no connection with it."""
    clone: requests.Session = _copy_with_all_attributes(session)
    clone.adapters = copy.copy(session.adapters)
    for prefix, shared in session.adapters.items():
        if _is_pooling(shared):
            adapter = clone.adapters[prefix] = _copy_with_all_attributes(shared)
            adapter.proxy_manager = {}
            adapter.init_poolmanager(1, 1)
    return clone


def _is_pooling(adapter: object) -> bool:
    return hasattr(adapter, "init_poolmanager")


def _copy_with_all_attributes(original: object) -> Any:
    """Return a shallow copy."""
    # `copy.copy` would follow requests' pickling, which leaves out what a subclass has added.
    clone = object.__new__(type(original))
    vars(clone).update(vars(original))
    return clone


class GrpcClient(Client):
    """OTLP over gRPC, on a channel of its own in each process. Without `credentials` the channel is not encrypted."""

    blocks_green_threads = True

    def __init__(
        self,
        target: str,
        headers: Sequence[tuple[str, str]],
        credentials: grpc.ChannelCredentials | None,
        timeout: float | None = _TIMEOUT_SECONDS,
        compression: grpc.Compression | None = None,
        options: Sequence[tuple[str, Any]] = (),
    ) -> None:
        # For one of the SDK's exporters this runs on our thread, so it may import only what that has imported.
        import google.rpc.error_details_pb2  # type: ignore[import-untyped,unused-ignore]  # noqa: F401
        import grpc._channel  # type: ignore[import-not-found,import-untyped,unused-ignore]  # noqa: F401
        import opentelemetry.proto.collector.logs.v1.logs_service_pb2  # noqa: F401

        super().__init__(_display_name(target), identity(f"grpc {target}", dict(headers)))
        self._target = target
        self._headers = tuple(headers)
        self._credentials = credentials
        self._timeout = timeout
        self._compression = compression
        # By default all channels to one address share a connection, even across a fork.
        self._options = (*options, ("grpc.use_local_subchannel_pool", 1))
        self._channel: grpc.Channel | None = None
        self._channels_of_parents: list[grpc.Channel | None] = []
        lifecycle.on_fork(self._forget_channel)

    def export(self, logs: Sequence[LogData]) -> Reply:
        import grpc

        body = encode_logs(logs)
        try:
            with instrumentation_suppressed():
                channel = self._channel = self._channel or self._open_channel()
                call: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(_LOGS_METHOD)
                answer = call(body, self._timeout, self._headers)
        except grpc.RpcError as error:
            # A channel that has failed waits for up to two minutes before it dials again.
            self.close()
            return _read_grpc_error(error)
        return _read_success(answer)

    def close(self) -> None:
        channel, self._channel = self._channel, None
        if channel is not None:
            channel.close()

    def _open_channel(self) -> grpc.Channel:
        import grpc

        if self._credentials is None:
            return grpc.insecure_channel(self._target, self._options, self._compression)
        return grpc.secure_channel(self._target, self._credentials, self._options, self._compression)

    def _forget_channel(self) -> None:
        # Closing or collecting it here would end the parent's connection.
        self._channels_of_parents.append(self._channel)
        self._channel = None


def _display_name(address: str) -> str:
    without_credentials = address.rpartition("@")[2]
    return f"OTLP at {without_credentials}"


def identity(address: str, headers: Mapping[str, object]) -> str:
    """Return a text that tells destinations apart: the address, and headers such as a key or a tenant's name."""
    identifying = sorted(
        f"{name}={value}" for name, value in headers.items() if str(name).lower() not in _PLAIN_HEADERS
    )
    return "\n".join([address, *identifying])


def credentials_of(session: requests.Session, certificate: object = None) -> dict[str, object]:
    """Return what a session sends, besides headers, that says whose records these are. It is for `identity`."""
    auth: object = session.auth
    if callable(auth):
        # Its repr may have an address in memory, which another process would not share.
        members = getattr(auth, "__dict__", {})
        texts = {name: value for name, value in members.items() if isinstance(value, (str, bytes))}
        auth = getattr(auth, "__qualname__", type(auth).__qualname__), texts
    found = {"auth": auth, "certificate": certificate or session.cert, "params": session.params}
    return {f"session {name}": value for name, value in found.items() if value}


@contextmanager
def instrumentation_suppressed() -> Iterator[None]:
    """Keep an export's own network calls from being traced."""
    token = context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))
    try:
        yield
    finally:
        context.detach(token)


# Replies


def read_http_reply(status: int, headers: Mapping[str, str], body: bytes) -> Reply:
    """Read the answer to an OTLP/HTTP request of any signal. `headers` must ignore case, as HTTP clients' do."""
    reason = f"HTTP {status}"
    if status in _RETRY_STATUSES:
        return Reply(Outcome.RETRY, reason, retry_after=_retry_after(headers.get("retry-after", "")))
    # The Collector answers 400 past its max_request_body_size.
    if status == 413 or (status == 400 and b"request body too large" in body):
        return Reply(Outcome.TOO_LARGE, reason)
    if not 200 <= status < 300:
        return Reply(Outcome.REFUSED, reason)
    if _is_web_page(headers.get("content-type", ""), body):
        return Reply(Outcome.REFUSED, "a web page in place of an OTLP reply")
    return _read_success(body)


def _is_web_page(content_type: str, body: bytes) -> bool:
    """Return whether a reply has markup and is not OTLP's, as from a log-in form or the wrong port.

    Its type does not settle that: some back ends call a bare `OK` HTML, and some pages have no type.
    """
    if _TAG.search(body) is None:
        return False
    return "html" in content_type.lower() or _rejected_in(body) is None


def _read_success(body: bytes) -> Reply:
    """Read the answer to a request that was accepted. Some back ends give it in plain text."""
    return Reply(Outcome.ACCEPTED, rejected=max(_rejected_in(body) or 0, 0))


def _rejected_in(body: bytes) -> int | None:
    """Return how many items an export response rejects, or None if it is neither JSON nor a partial success.

    The responses of the three signals have one shape.
    """
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse

    with suppress(DecodeError, ValueError, TypeError, AttributeError):
        if body.startswith(b"{"):
            answer = msgspec.json.decode(body)
            partial = answer.get("partialSuccess") or answer.get("partial_success") or {}
            return sum(int(count) for key, count in partial.items() if key.startswith("rejected"))
        response = ExportLogsServiceResponse.FromString(body)
        if response.HasField("partial_success"):
            return int(response.partial_success.rejected_log_records)
    return None


def _retry_after(header: str) -> float | None:
    """Return the seconds that a `Retry-After` header asks for, as a number or as a date."""
    if header.strip().replace(".", "", 1).isdecimal():
        return float(header)
    with suppress(ValueError, OverflowError):
        date = parsedate_tz(header)
        if date is not None:
            return max(0.0, mktime_tz(date) - time.time())
    return None


def _read_grpc_error(error: grpc.RpcError) -> Reply:
    """Tell from a failed call whether to retry the request, split it or give it up."""
    from google.rpc.error_details_pb2 import RetryInfo

    code = error.code().name
    reason = f"gRPC {code}"
    if code not in _RETRY_CODES:
        return Reply(Outcome.REFUSED, reason)
    retry_info = _retry_info(dict(error.trailing_metadata() or ()))  # type: ignore[arg-type,unused-ignore]
    if retry_info is not None:
        seconds = RetryInfo.FromString(retry_info).retry_delay.ToMilliseconds() / 1000
        return Reply(Outcome.RETRY, reason, retry_after=seconds)
    if code in ("RESOURCE_EXHAUSTED", "OUT_OF_RANGE") and _TOO_LARGE.search((error.details() or "").lower()):
        return Reply(Outcome.TOO_LARGE, reason)
    return Reply(Outcome.RETRY, reason, answered=False)


def _retry_info(trailers: Mapping[str, Any]) -> bytes | None:
    """Return a failed call's encoded `RetryInfo`. The Collector puts it in the status, and others beside it."""
    # In the status its type's name is followed by a tag, one byte of length, and the message. The class `Status` could
    # read that, but the SDK's exporter does not import it.
    _, found, rest = trailers.get("grpc-status-details-bin", b"").partition(b"/google.rpc.RetryInfo\x12")
    if found and rest:
        return bytes(rest[1 : 1 + rest[0]])
    return trailers.get("google.rpc.retryinfo-bin")
