"""Gives an outcome its class."""

from collections.abc import Sequence

from .error_classes import Classification, ErrorClass
from .error_matches import ErrorMatch
from .outcomes import Outcome

__all__ = ["Classification", "ErrorClass", "classify"]


def classify(outcome: Outcome, matches: Sequence[ErrorMatch] = ()) -> Classification:
    status = outcome.http_status
    if outcome.failure in ("unreachable", "timeout", "lost"):
        effect = "none" if outcome.failure == "unreachable" else "open"
        return Classification("transient", outcome.failure, outcome.retry_after, effect)
    if status == 429:
        return Classification("rate_limited", "HTTP 429", outcome.retry_after, "none")
    if status in (408, 502, 503, 504):
        return Classification("transient", f"HTTP {status}", outcome.retry_after, "open")
    if outcome.result is None or outcome.result.get("isError"):
        return Classification("internal", "an error", effect="open", recognised=False)
    return Classification("ok", "no sign of an error")
