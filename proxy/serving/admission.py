"""Turns requests away at once when the process is full, so that those it has taken get done."""

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ...policies.settings import Limits
from ..background import left_running
from ..telemetry import metrics

# These are bounded by their number alone, so that a few large uploads shut out no ordinary call.
_SMALL_BODY_BYTES = 64 * 1024


class Overloaded(HTTPException):
    """Raised before the request's body has been read whole, so nothing that it asks for has been done."""

    def __init__(self, limit: str) -> None:
        text = f"stategate is at its limit of `{limit}`. Nothing was done. Try again shortly."
        super().__init__(503, text, {"Retry-After": "1"})
        metrics.count_refusal(limit)


class Admission:
    """One share of the process: the requests in flight, and the bytes of their bodies."""

    def __init__(self) -> None:
        self.requests = 0
        self._bytes = 0

    async def run(self, app: ASGIApp, limits: Limits, scope: Scope, receive: Receive, send: Send) -> None:
        """Raises Overloaded. A body counts until its request ends, since what was parsed from it lasts as long."""
        size = 0

        async def counted() -> Message:
            nonlocal size
            event = await receive()
            if more := len(event.get("body", b"")):
                size += more
                self._bytes += more
                # Alone, a body is bounded by `request_bytes`.
                if self._bytes > limits.buffered_bytes and _SMALL_BODY_BYTES < size < self._bytes:
                    raise Overloaded("buffered_bytes")
            return event

        self.requests += 1
        try:
            await app(scope, counted, send)
        finally:
            if (work := left_running.get()) is None:
                self._leave(size)
            else:  # or callers who time out and try again would pile up writes without end
                work.add_done_callback(lambda _: self._leave(size))

    def _leave(self, size: int) -> None:
        self.requests -= 1
        self._bytes -= size
