"""Makes JobService calls, turns their failures into exceptions, and outlasts a server's restart."""

import getpass
import math
import os
import time
from collections.abc import Callable, Generator
from typing import TypeVar

import grpc
from google.protobuf.message import Message

from vtrain import _errors
from vtrain._settings import Settings

Response = TypeVar("Response", bound=Message)

_CHANNEL_OPTIONS = (
    ("grpc.enable_http_proxy", 0),
    # Pings, not deadlines, find a dead peer: a queued job's watch is silent for hours.
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.ping_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 2_000),
    ("grpc.max_receive_message_length", 64 << 20),
)
# A server that has never answered is more likely mistyped than restarting.
_FIRST_CONTACT_SECONDS = 2
# gRPC gives up on connecting after 20 s, so a call that lasted longer had reached the server.
_CONNECTED_SECONDS = 25

_ERRORS: dict[grpc.StatusCode, type[_errors.Error]] = {
    grpc.StatusCode.INVALID_ARGUMENT: _errors.InvalidError,
    grpc.StatusCode.OUT_OF_RANGE: _errors.InvalidError,
    grpc.StatusCode.NOT_FOUND: _errors.NotFoundError,
    grpc.StatusCode.UNAUTHENTICATED: _errors.AccessError,
    grpc.StatusCode.PERMISSION_DENIED: _errors.AccessError,
    grpc.StatusCode.FAILED_PRECONDITION: _errors.StateError,
    grpc.StatusCode.RESOURCE_EXHAUSTED: _errors.LimitError,
}
# A server that shuts down cancels the calls that it still has.
_BROKEN = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)


class Connection:
    """Thread-safe. A request of type `XRequest` goes to the method `X`."""

    def __init__(self, settings: Settings, reconnect_seconds: float) -> None:
        self.server = settings.server
        self._reconnect_seconds = reconnect_seconds
        self._has_answered = False
        self._closed = False
        self._tls = settings.tls
        self._headers: tuple[tuple[str, str], ...] = (("vtrain-user", _login_name()),)
        if settings.token:
            self._headers += (("authorization", f"Bearer {settings.token}"),)
        target = f"dns:///{settings.server}"
        if settings.tls:
            credentials = grpc.ssl_channel_credentials(settings.ca_certificates)
            self._channel = grpc.secure_channel(target, credentials, _CHANNEL_OPTIONS)
        else:
            self._channel = grpc.insecure_channel(target, _CHANNEL_OPTIONS)

    def close(self) -> None:
        self._closed = True
        self._channel.close()

    def call(
        self, request: Message, answer: type[Response], deadline: float = math.inf
    ) -> Response:
        """Repeats `request` until it is answered. Past the monotonic `deadline`: TimeoutError."""
        broken_since = None
        while True:
            method = self._open_channel().unary_unary(
                _method(request), type(request).SerializeToString, answer.FromString
            )
            started = time.monotonic()
            timeout = None if deadline == math.inf else deadline - started
            try:
                response: Response = method(request, timeout, self._headers)
            except grpc.RpcError as error:
                broken_since = self._pause_or_raise(error, started, broken_since)
            else:
                self._has_answered = True
                return response

    def stream(
        self, request: Message, answer: type[Response], advance: Callable[[Response], None]
    ) -> Generator[Response, None, None]:
        """Streams answers. `advance` moves `request` past each, so that a new call can go on."""
        broken_since = None
        while True:
            method = self._open_channel().unary_stream(
                _method(request), type(request).SerializeToString, answer.FromString
            )
            started = time.monotonic()
            call = method(request, metadata=self._headers)
            try:
                for response in call:
                    self._has_answered, broken_since = True, None
                    advance(response)
                    yield response
                return
            except grpc.RpcError as error:
                broken_since = self._pause_or_raise(error, started, broken_since)
            finally:
                call.cancel()

    def _open_channel(self) -> grpc.Channel:
        if self._closed:
            raise _errors.Error("the client is closed")
        return self._channel

    def _pause_or_raise(self, error: grpc.RpcError, started: float, since: float | None) -> float:
        """Sleeps if another try is due, and returns when the outage began."""
        code, details = error.code(), error.details() or error.code().name
        if code == grpc.StatusCode.DEADLINE_EXCEEDED:
            raise TimeoutError(f"{self.server} did not answer in time") from None
        if code not in _BROKEN:
            raise _ERRORS.get(code, _errors.Error)(details) from None
        now = time.monotonic()
        if since is None or now - started > _CONNECTED_SECONDS:
            since = now
        patience = self._reconnect_seconds
        if not self._has_answered:
            patience = min(patience, _FIRST_CONTACT_SECONDS)
        if now - since >= patience:
            how = "with TLS" if self._tls else "without TLS"
            raise _errors.UnavailableError(f"cannot reach {self.server} {how}: {details}") from None
        time.sleep(min(0.05 + (now - since) / 4, 1))
        return since


def _method(request: Message) -> str:
    return f"/vtrain.v1.JobService/{request.DESCRIPTOR.name.removesuffix('Request')}"


def _login_name() -> str:
    try:
        name = getpass.getuser()
    except (KeyError, OSError):
        return str(os.getuid())  # A container's user may have no name.
    # A header takes ASCII only; vtctl escapes the rest in the same way.
    return os.fsencode(name).decode("latin-1").encode("unicode_escape").decode()
