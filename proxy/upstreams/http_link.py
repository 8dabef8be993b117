"""An upstream over Streamable HTTP."""

import asyncio
import math
import time
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, suppress
from functools import lru_cache

import aiohttp
from yarl import URL

from ...policies.outcomes import Outcome
from ...policies.results import as_object
from ...policies.retries import retry_after_seconds
from ...postconditions.jsontext import Json, JsonObject, dump_bytes, loads
from ..messages import Notify
from .framing import Events, TooLarge
from .headers import NAME_BEARING_METHODS, encode_header_value
from .link import Link, answers, outcome_of
from .protocol import ACKNOWLEDGED, IDENTITY, is_array, is_object
from .redaction import Redactor
from .refusals import turned_away_unread
from .tasks import Tasks

MAX_CONNECTIONS = 100
PORT_CHECK_SECONDS = 2.0
# A request written to a connection that the server is closing is "lost". Servers close idle ones after 2 s or more.
_IDLE_SECONDS = 1.5
_CONNECT_SECONDS = 10.0
_ERROR_BODY_BYTES = 64 * 1024
_STREAM_END_SECONDS = 0.25
_SHORT = aiohttp.ClientTimeout(total=10)
_ENDLESS = aiohttp.ClientTimeout(total=None, connect=_CONNECT_SECONDS)


class Pool:
    """An upstream's connections. They outlive a link, so that replacing one cuts no call short."""

    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        self.url = URL(url)
        self.calls = _session(headers)
        # Standing streams, cancellations and answers must get through while every call is stuck.
        self.aside = _session(headers)

    async def close(self) -> None:
        await self.calls.close()
        await self.aside.close()


def _session(headers: Mapping[str, str]) -> aiohttp.ClientSession:
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=MAX_CONNECTIONS, keepalive_timeout=_IDLE_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"User-Agent": f"stategate/{IDENTITY['version']}"},
    )
    session.headers.update(headers)
    session.headers.update({"Content-Type": "application/json", "Accept": "application/json, text/event-stream"})
    return session


class HttpLink(Link):
    def __init__(
        self, name: str, tasks: Tasks, on_notification: Notify, pool: Pool, limit: int, redactor: Redactor
    ) -> None:
        super().__init__(name, tasks, on_notification)
        self._pool = pool
        self._limit = limit
        self._redactor = redactor
        self._session_id: str | None = None
        self._stream_peer: tuple[str, int] | None = None

    @property
    def shared(self) -> bool:
        return not self.modern

    def _headers(self, message: JsonObject) -> dict[str, str]:
        method = message.get("method", "")
        headers = {} if method == "initialize" else {"MCP-Protocol-Version": self.version}
        if self.modern and method:
            headers["Mcp-Method"] = method
            if (key := NAME_BEARING_METHODS.get(method)) and isinstance(name := message["params"].get(key), str):
                headers["Mcp-Name"] = encode_header_value(name)
        elif self._session_id is not None:
            headers["Mcp-Session-Id"] = self._session_id
        return headers

    async def _exchange(
        self, request: JsonObject, timeout: float | None, notify: Notify | None, headers: Mapping[str, str] | None
    ) -> Outcome:
        all_headers = self._headers(request)
        if headers:
            all_headers.update(headers)
        if timeout is None:
            session, limits = self._pool.aside, _ENDLESS
        else:
            session, limits = self._pool.calls, _limits(timeout)
        started = time.monotonic()
        try:
            # aiohttp resends only idempotent methods by itself, and POST is not one.
            response = await session.post(
                self._pool.url, data=dump_bytes(request), headers=all_headers, timeout=limits, allow_redirects=False
            )
        except (aiohttp.ClientError, OSError) as error:
            return self._failure(error)
        try:
            if not 200 <= response.status < 300:
                return await self._refusal(response, request["id"])
            if request["method"] == "initialize":
                self._session_id = response.headers.get("Mcp-Session-Id")
            if not _is_stream(response):
                return self._reply_in(await _read(response, self._limit), request["id"], notify)
            if timeout is None:
                self._note_peer(response)
            deadline = None if timeout is None else started + timeout
            return await self._streamed_reply(response, request["id"], notify, deadline)
        except TooLarge:
            return Outcome(failure="too_large", detail=f"the reply passed {self._limit} bytes")
        except TimeoutError:
            return Outcome(failure="timeout", detail="no reply in time")
        except (aiohttp.ClientError, OSError):
            return Outcome(failure="lost", detail="the connection broke during the reply")
        except asyncio.CancelledError:
            response.close()
            raise
        finally:
            _let_go(response)

    def _failure(self, error: Exception) -> Outcome:
        """Why no response began. An exception's own text names the address, so none is passed on."""
        if isinstance(error, aiohttp.ConnectionTimeoutError):
            return Outcome(failure="unreachable", detail="no connection came free or opened in time")
        if isinstance(error, aiohttp.ClientConnectorError):
            self.broken.set()
            if isinstance(error, aiohttp.ClientSSLError):
                return Outcome(failure="unreachable", detail="the TLS handshake or the certificate failed")
            if isinstance(error, aiohttp.ClientConnectorDNSError):
                return Outcome(failure="unreachable", detail="the host name did not resolve")
            return Outcome(failure="unreachable", detail="could not connect")
        if isinstance(error, TimeoutError):
            return Outcome(failure="timeout", detail="no reply in time")
        if isinstance(error, aiohttp.ClientResponseError):
            return Outcome(failure="malformed", detail="the reply was not HTTP")
        return Outcome(failure="lost", detail="the connection closed before a reply")

    async def _refusal(self, response: aiohttp.ClientResponse, request_id: int) -> Outcome:
        status = response.status
        if status < 400:
            return Outcome(http_status=status, detail="redirects are not followed: configure the final address")
        body = b""
        with suppress(aiohttp.ClientError, OSError):
            while len(body) < _ERROR_BODY_BYTES and (chunk := await response.content.readany()):
                body += chunk
        reply = next(iter(_messages(body)), None) or {}
        error = as_object(reply.get("error"))
        detail = self._redactor.excerpt(body)
        answer = error if answers(reply, request_id) else None
        if self.established and turned_away_unread(status, detail, answer, in_session=self._session_id is not None):
            self.broken.set()
            return Outcome(failure="unreachable", detail="the server no longer knows our session or protocol version")
        wait = retry_after_seconds(response.headers.get("Retry-After", ""), time.time())
        outcome = Outcome(http_status=status, retry_after=wait, detail=detail)
        if isinstance(error.get("code"), int) and "jsonrpc" in reply:
            outcome.rpc_error = {**error, "message": self._redactor.excerpt(str(error.get("message", "")))}
        return outcome

    def _reply_in(self, body: bytes, request_id: int, notify: Notify | None) -> Outcome:
        return self._take(body, request_id, notify) or Outcome(
            failure="malformed", detail="the reply was not the JSON-RPC answer to the request"
        )

    def _take(self, text: bytes, request_id: int, notify: Notify | None) -> Outcome | None:
        for message in _messages(text):
            # A server that could not read the id answers under null.
            if answers(message, request_id) or (message.get("id") is None and "error" in message):
                return outcome_of(message)
            self._receive(message, notify)
        return None

    async def _read_events(
        self, response: aiohttp.ClientResponse, events: Events, request_id: int, notify: Notify | None
    ) -> Outcome | None:
        with suppress(aiohttp.ClientPayloadError, aiohttp.ClientConnectionError):
            while chunk := await response.content.readany():
                for data in events.feed(chunk):
                    if outcome := self._take(data, request_id, notify):
                        return outcome
        return None

    async def _streamed_reply(
        self, response: aiohttp.ClientResponse, request_id: int, notify: Notify | None, deadline: float | None
    ) -> Outcome:
        events = Events(self._limit)
        outcome = await self._read_events(response, events, request_id, notify)
        # A legacy server may end the stream early, and expect us to fetch the rest. That sends nothing again.
        while outcome is None and self._session_id and events.last_id and events.last_id.isprintable():
            async with asyncio.timeout(deadline and deadline - time.monotonic()):
                await asyncio.sleep(max(events.retry, 0.05))
                events.restart()
                async with self._get(self._pool.calls, {"Last-Event-ID": events.last_id}) as resumed:
                    if resumed.status != 200 or not _is_stream(resumed):
                        break
                    outcome = await self._read_events(resumed, events, request_id, notify)
        return outcome or Outcome(failure="lost", detail="the stream ended before the reply")

    def _get(
        self, session: aiohttp.ClientSession, headers: Mapping[str, str]
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        headers = {**self._headers({}), **headers, "Accept": "text/event-stream"}
        return session.get(self._pool.url, headers=headers, timeout=_ENDLESS, allow_redirects=False)

    async def standing_stream(self) -> Outcome:
        """Follow a legacy server's GET stream until it ends."""
        try:
            async with self._get(self._pool.aside, {}) as response:
                if response.status != 200 or not _is_stream(response):
                    # A server with no GET route may say 404 or 400, so this is no sign of a lost session.
                    return Outcome(http_status=response.status)
                self._note_peer(response)
                self._on_notification(ACKNOWLEDGED, {})
                await self._read_events(response, Events(self._limit), 0, None)
        except TooLarge:
            return Outcome(failure="too_large")
        except (aiohttp.ClientError, OSError) as error:
            return self._failure(error)
        return Outcome(failure="lost")

    def _note_peer(self, response: aiohttp.ClientResponse) -> None:
        # With TLS the peer is mostly a gateway, which stays up and logs each bare connection as an error.
        transport = response.connection and response.connection.transport
        if transport and self._pool.url.scheme == "http" and (peer := transport.get_extra_info("peername")):
            self._stream_peer = peer[:2]

    async def break_when_server_stops(self) -> None:
        """A server that is told to stop closes its port, then waits for open streams: ours would keep it for ever."""
        while not self.broken.is_set():
            await asyncio.sleep(PORT_CHECK_SECONDS)
            if self._stream_peer is None:
                continue
            try:
                async with asyncio.timeout(_CONNECT_SECONDS):
                    _, writer = await asyncio.open_connection(*self._stream_peer)
                writer.close()
            except ConnectionRefusedError:
                self.broken.set()
            except OSError:
                continue

    async def tell(self, message: JsonObject) -> None:
        with suppress(aiohttp.ClientError, OSError):
            async with self._pool.aside.post(
                self._pool.url,
                data=dump_bytes(message),
                headers=self._headers(message),
                timeout=_SHORT,
                allow_redirects=False,
            ):
                pass

    async def close(self) -> None:
        # A broken link may still carry calls, which ending its session would cut short.
        if self._session_id is not None and not self.broken.is_set():
            with suppress(aiohttp.ClientError, OSError):
                async with (
                    asyncio.timeout(1),
                    self._pool.aside.delete(self._pool.url, headers=self._headers({}), allow_redirects=False),
                ):
                    pass
        self.broken.set()


@lru_cache(64)
def _limits(timeout: float) -> aiohttp.ClientTimeout:
    # Connecting has a shorter limit of its own, since only then do we know that nothing was written.
    return aiohttp.ClientTimeout(total=timeout, connect=min(timeout / 2, _CONNECT_SECONDS), ceil_threshold=math.inf)


def _is_stream(response: aiohttp.ClientResponse) -> bool:
    return response.headers.get("Content-Type", "").lower().startswith("text/event-stream")


def _let_go(response: aiohttp.ClientResponse) -> None:
    if response.connection is not None:
        # The end of a stream trails its last event. If it comes soon, aiohttp puts the connection back in the pool.
        asyncio.get_running_loop().call_later(_STREAM_END_SECONDS, response.close)


async def _read(response: aiohttp.ClientResponse, limit: int) -> bytes:
    chunks: list[bytes] = []
    content = response.content
    while not content.at_eof():
        chunks.append(await content.readany())
        limit -= len(chunks[-1])
        if limit < 0:
            raise TooLarge
    return b"".join(chunks)


def _messages(text: bytes) -> list[JsonObject]:
    try:
        parsed: Json = loads(text)
    except ValueError:
        return []
    if is_object(parsed):
        return [parsed]
    return [each for each in parsed if is_object(each)] if is_array(parsed) else []
