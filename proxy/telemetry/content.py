"""Arguments and results, which reach spans and logs only if an operator asks for them."""

import os

from ...postconditions.jsontext import Json, JsonObject, dumps

_LONGEST = 16 * 1024
_ASKED = os.getenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "").strip().lower()

ASKED_IN_SPANS = _ASKED in ("true", "span_only", "span_and_event")
ASKED_IN_LOGS = _ASKED in ("true", "event_only", "span_and_event")
ASKED = ASKED_IN_SPANS or ASKED_IN_LOGS

# Whether content may go there as it is. With `redact`, only what has been masked does.
in_spans, in_logs = ASKED_IN_SPANS, ASKED_IN_LOGS
withheld = False


def withhold(redacting: bool) -> None:
    global in_spans, in_logs, withheld
    in_spans, in_logs, withheld = ASKED_IN_SPANS and not redacting, ASKED_IN_LOGS and not redacting, redacting


def as_text(value: Json) -> str:
    return dumps(value)[:_LONGEST]


def result_text(result: JsonObject) -> str:
    return as_text({key: value for key, value in result.items() if key != "_meta"})


def clipped(text: str) -> str:
    """Someone else's text, made safe to export: one lone surrogate would lose its whole batch."""
    return text[:200] if text.isascii() else text[:200].encode(errors="replace").decode()
