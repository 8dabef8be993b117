"""When two calls are the same, and what the second gets."""

import hashlib
import json
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal
from typing import Literal, cast

from ..postconditions.jsontext import Json, JsonObject
from .policy import Tool

Treatment = Literal[
    "afresh",  # judge it as a new call
    "join",  # answer as the first was answered
    "duplicate",  # give the first one's result
    "unless_undone",  # the same, unless a later write has undone the first
]


def _plain(value: Json) -> Json:
    """55, 55.0 and 55.00 are one number."""
    if isinstance(value, dict):
        return {name: _plain(member) for name, member in cast(JsonObject, value).items()}
    if isinstance(value, list):
        return [_plain(item) for item in cast(list[Json], value)]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _long_number(number: Decimal) -> Json:
    return {"\0": str(number.normalize(Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN)))}


def _digest(value: Json) -> str:
    text = json.dumps(value, sort_keys=True, default=_long_number)
    return hashlib.blake2b(text.encode(), digest_size=16).hexdigest()


def fingerprint(tool: str, arguments: JsonObject) -> str:
    return _digest([tool, _plain(arguments)])


def key_fingerprint(idempotency_key: Json) -> str:
    return _digest({"key": idempotency_key})


def treatment(earlier_status: str, tool: Tool, *, by_key: bool) -> Treatment:
    """`by_key`: the host has said that this is the same call, whatever the tool allows."""
    match earlier_status:
        case "held" | "sending" | "unknown" | "rejected":
            return "join"
        case "ok" if by_key:
            return "duplicate"
        case "ok":
            return "afresh" if tool.idempotent or tool.repeatable else "unless_undone"
        case "unconfirmed":
            return "afresh" if tool.idempotent else "join"
        case _:
            return "afresh"
