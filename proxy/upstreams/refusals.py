"""What an upstream's HTTP error says about sending the request again."""

import math
import re
import time
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz

from mcp_types import HEADER_MISMATCH, INVALID_REQUEST, PROTOCOL_VERSION_META_KEY, UNSUPPORTED_PROTOCOL_VERSION

from ...postconditions.jsontext import JsonObject

# How servers answer a session or an era that they do not know.
STRANGER_STATUSES = (400, 404)

_TRANSPORT_CODES = (-32000, -32001, INVALID_REQUEST, HEADER_MISMATCH)
_WRONG_ERA = re.compile(r"protocol[ -]version", re.IGNORECASE)
_NO_SESSION = re.compile(
    r"session[ -]id|session (has )?(not found|expired|been terminated)|(invalid|unknown|valid|missing) session"
    r"|server not initiali[sz]ed",
    re.IGNORECASE,
)


def turned_away_unread(status: int, text: str, answer: JsonObject | None, *, in_session: bool) -> bool:
    """Whether the server has restarted or forgotten us. `answer` is its error, if that bore the request's id."""
    if status not in STRANGER_STATUSES:
        return False
    if answer is None:
        return in_session if status == 404 else bool(_NO_SESSION.search(text) or _WRONG_ERA.search(text))
    # This may be a tool speaking, and a tool may have sessions and protocols of its own.
    code, message = answer.get("code"), str(answer.get("message"))
    if code == UNSUPPORTED_PROTOCOL_VERSION or PROTOCOL_VERSION_META_KEY in message:
        return True
    return code in _TRANSPORT_CODES and bool(_NO_SESSION.search(message) or _WRONG_ERA.search(message))


def retry_after(header: str) -> float | None:
    """Seconds from now, given as seconds or as a date."""
    with suppress(ValueError):
        return seconds if 0 <= (seconds := float(header)) < math.inf else None
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(header):
            return max(0.0, mktime_tz(date) - time.time())
    return None
